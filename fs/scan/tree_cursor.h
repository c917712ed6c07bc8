/*
 * Goes through the committed directories and regular files from one inode down,
 * depth first, in the order of readdir(). It holds nothing between calls, so
 * what is renamed meanwhile may be met twice or not at all.
 */
#ifndef FS_SCAN_TREE_CURSOR_H
#define FS_SCAN_TREE_CURSOR_H

#include "base/array.h"
#include "meta/rows.h"

/* What is in a directory this deep is passed over, which bounds the memory. */
enum { DESCENT_DEPTH_MAX = 100000 };

/* Starts zeroed but for `db` and `top`. */
struct descent {
	struct meta_db *db;
	uint64_t top;

	/* Where it is. The top has a depth of 0 and an empty name. */
	struct meta_inode inode;
	size_t depth;
	char name[NAME_BYTES_MAX + 1];
	bool prune; /* set it to pass over what is in this directory */

	bool has_begun;
	struct array levels;
};

/* 1 if it has moved on, and 0 at the end. -ESTALE if the top is gone. */
int descent_next(struct descent *descent);
void descent_end(struct descent *descent);

#endif
