/*
 * A cursor over the committed directories and regular files below one inode,
 * depth first and in the order of readdir(). It holds no lock or transaction
 * between calls, so a file that is renamed meanwhile may be visited twice or
 * not at all.
 */
#ifndef FS_SCAN_TREE_CURSOR_H
#define FS_SCAN_TREE_CURSOR_H

#include "base/array.h"
#include "meta/rows.h"

/* The contents of a directory this deep are skipped, to bound the memory. */
enum { TREE_CURSOR_DEPTH_MAX = 100000 };

/* Starts zeroed but for `db` and `top`. */
struct tree_cursor {
	struct meta_db *db;
	uint64_t top;

	/* The current position. The top has a depth of 0 and an empty name. */
	struct meta_inode inode;
	size_t depth;
	char name[NAME_BYTES_MAX + 1];
	bool prune; /* set it to skip this directory's contents */

	bool has_begun;
	struct array levels;
};

/*
 * Returns 1 if it moved to another inode, 0 at the end, and -ESTALE if the top
 * no longer exists.
 */
int tree_cursor_next(struct tree_cursor *cursor);
void tree_cursor_end(struct tree_cursor *cursor);

#endif
