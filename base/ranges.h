/*
 * Sets of ranges, one for each id, such as the pages of each file that are in
 * some state. The ranges of one id neither overlap nor touch.
 */
#ifndef BASE_RANGES_H
#define BASE_RANGES_H

#include <stdbool.h>
#include <stddef.h>

#include "base/tree.h"

/* From `first` up to `end`, which is not part of it. */
struct range {
	uint64_t first, end;
};

#define RANGE_ALL ((struct range){ 0, UINT64_MAX })

static inline bool range_contains(struct range range, uint64_t value)
{
	return range.first <= value && value < range.end;
}

/* Empty when zeroed. */
struct ranges {
	struct tree tree;
	size_t count;
	uint64_t total; /* the sum of their lengths */
};

/* Finds the first range of `id` that overlaps `within`, and gives it whole. */
bool ranges_find(struct ranges *ranges, uint64_t id, struct range within,
		 struct range *out);

/* Returns -ENOMEM, having changed nothing, or 0. */
int ranges_add(struct ranges *ranges, uint64_t id, struct range range);

/* Without the memory to split a range, it leaves that one whole. */
void ranges_remove(struct ranges *ranges, uint64_t id, struct range range);

void ranges_clear(struct ranges *ranges);

#endif
