/*
 * Goes through the committed directories and regular files from one inode down,
 * depth first, in the order of readdir(). It holds nothing between calls, so
 * what is renamed meanwhile may be met twice or not at all.
 */
#ifndef FS_ADMIN_DESCENT_H
#define FS_ADMIN_DESCENT_H

#include "meta/rows.h"

struct descent_level;

/* Starts zeroed but for `db` and `top`. */
struct descent {
	struct meta_db *db;
	uint64_t top;

	/* Where it is. The top has a depth of 0 and an empty path. */
	struct meta_inode inode;
	size_t depth;
	char *path; /* "a/b" */
	bool prune; /* set it to pass over what is in this directory */

	struct descent_level *levels;
	size_t level_count, level_capacity;
};

/* 1 if it has moved on, and 0 at the end. -ESTALE if the top is gone. */
int descent_next(struct descent *descent);
void descent_end(struct descent *descent);

#endif
