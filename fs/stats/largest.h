/* The files of `stats --largest`, by the bytes that they store. */
#ifndef FS_STATS_LARGEST_H
#define FS_STATS_LARGEST_H

#include "fs/job/job.h"
#include "fs/scan/scan.h"

/* Starts zeroed but for `wanted`. */
struct largest {
	size_t wanted;
	struct array files; /* the largest first */
	size_t paths_bytes; /* of those */
	/*
	 * The names of the directories above the cursor, each ended by a slash.
	 */
	struct array directory, ends;
	/* Of the file in hand. */
	uint64_t stored_bytes;
	struct bitset shared_pages;
};

/* Call this for each directory that the cursor enters. */
int largest_enter(struct largest *largest, const struct tree_cursor *at);

/* A file comes after its pages. -E2BIG if the paths take too much memory. */
int largest_add_page(struct largest *largest, const struct mapped_page *page);
int largest_add_file(struct largest *largest, const struct tree_cursor *at,
		     struct why *why);

/* Empties `largest`, and returns its rows, or NULL without memory. */
json_t *largest_finish(struct largest *largest);

#endif
