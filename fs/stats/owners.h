/*
 * The sums of `stats --owners`. A page counts once for each owner that has it.
 */
#ifndef FS_STATS_OWNERS_H
#define FS_STATS_OWNERS_H

#include "fs/job/job.h"
#include "fs/scan/scan.h"

/* Empty when zeroed. */
struct owners {
	struct tree by_uid;
	size_t count;
	size_t remembered_bytes; /* of memory, for shared pages */
	struct owner *current;
};

/* The pages that follow are this file's. -E2BIG past the limit on owners. */
int owners_add_file(struct owners *owners, const struct meta_inode *inode,
		    struct why *why);
int owners_add_page(struct owners *owners, const struct mapped_page *page);

/*
 * Empties `owners`, and returns its rows, largest first; NULL without memory.
 */
json_t *owners_finish(struct owners *owners);

#endif
