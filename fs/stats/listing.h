/*
 * The directories of `stats --depth`. Their paths can be far larger than the
 * tree that they come from, so the daemon keeps only a line for each, with its
 * own name, and the command that asked makes the rows.
 *
 * A line is "DEPTH FILES LOGICAL STORED SHARED NAME", and comes after those of
 * the directory's subdirectories.
 */
#ifndef FS_STATS_LISTING_H
#define FS_STATS_LISTING_H

#include <stdio.h>

#include "base/array.h"
#include "fs/stats/stats.h"

/* Starts zeroed but for `job`. */
struct listing {
	struct job *job;
	FILE *stream;
	char *text;
	size_t text_bytes, line_count;
};

/* A usage_visit for a struct listing. -E2BIG past its limits. */
int listing_add(void *listing, size_t depth, const char *name,
		const struct meta_counters *sums);

/*
 * Frees the listing, and returns its lines as a string, or NULL without memory.
 */
json_t *listing_finish(struct listing *listing);

/*
 * Takes an array of json_t * that have `stored_bytes`, and a `path` or a `uid`.
 * Returns them largest first, or NULL without memory.
 */
json_t *listing_sort(struct array *rows);

#endif
