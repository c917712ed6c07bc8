#include "base/ranges.h"

#include <errno.h>
#include <stdlib.h>

#include "base/util.h"

/* The node's major key is the id, and its minor key the end. */
struct entry {
	struct tree_node node;
	uint64_t first;
};

static struct entry *find(struct ranges *ranges, uint64_t id,
			  struct range within)
{
	if (within.first >= within.end)
		return NULL;

	struct entry *entry =
		(struct entry *)tree_from(&ranges->tree, id, within.first + 1);
	return entry && entry->first < within.end ? entry : NULL;
}

static void put(struct ranges *ranges, uint64_t id, struct entry *entry,
		struct range range)
{
	entry->first = range.first;
	tree_add(&ranges->tree, &entry->node, id, range.end);
	ranges->count++;
	ranges->total += range.end - range.first;
}

static void take(struct ranges *ranges, struct entry *entry)
{
	tree_remove(&ranges->tree, &entry->node);
	ranges->count--;
	ranges->total -= entry->node.minor - entry->first;
}

bool ranges_find(struct ranges *ranges, uint64_t id, struct range within,
		 struct range *out)
{
	const struct entry *entry = find(ranges, id, within);

	if (entry)
		*out = (struct range){ entry->first, entry->node.minor };
	return entry;
}

int ranges_add(struct ranges *ranges, uint64_t id, struct range range)
{
	struct range touching = { range.first - !!range.first, range.end + 1 };
	struct entry *merged = malloc(sizeof(*merged)), *old;

	if (!merged)
		return -ENOMEM;
	while ((old = find(ranges, id, touching))) {
		range.first = MIN(range.first, old->first);
		range.end = MAX(range.end, old->node.minor);
		take(ranges, old);
		free(old);
	}
	put(ranges, id, merged, range);
	return 0;
}

void ranges_remove(struct ranges *ranges, uint64_t id, struct range range)
{
	struct entry *entry;

	while ((entry = find(ranges, id, range))) {
		struct range head = { entry->first, range.first };
		struct range tail = { range.end, entry->node.minor };
		bool has_head = head.first < head.end;
		bool has_tail = tail.first < tail.end;
		struct entry *last =
			has_head && has_tail ? malloc(sizeof(*last)) : entry;

		if (!last)
			return;
		take(ranges, entry);
		if (has_head)
			put(ranges, id, entry, head);
		if (has_tail)
			put(ranges, id, last, tail);
		if (!has_head && !has_tail)
			free(entry);
	}
}

void ranges_clear(struct ranges *ranges)
{
	const struct tree_node *any;

	while ((any = tree_any(&ranges->tree)))
		ranges_remove(ranges, any->major, RANGE_ALL);
}
