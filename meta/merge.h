/*
 * Fills what a salvaged database lacks from an earlier moment of it.
 *
 * Invariants:
 *   G1  A row that a newer source shows to be gone does not come back.
 *   G2  A file never mixes the pages of two versions. If the earlier one takes
 *       its place, what is left of the later one becomes a file with no name.
 */
#ifndef META_MERGE_H
#define META_MERGE_H

#include "meta/rules.h"

struct meta_merge {
	struct meta_db *from, *to;
	struct meta_db *const *newer; /* what `to` has been filled from */
	size_t newer_count;
	bool distrusts_absence; /* they may lack rows unnoticed, despite G1 */
	bool is_foreign; /* `from` may have used the same ids for other things
			  */
	uint64_t
		free_ino; /* from here on, no source has used an inode number */
};

/* Works in the open transaction of `to`, before the rules. Keeps no account. */
int meta_merge(const struct meta_merge *merge);

/* What of an inode a merge took from the earlier moment. */
enum merge_take { TAKE_ATTRIBUTES, TAKE_NAME, TAKE_CONTENTS, TAKE_COUNT };

/* Visits the inodes that the last merge did that to. */
int meta_merge_each(struct meta_db *to, enum merge_take take,
		    meta_rule_visit *visit, void *arg);

#endif
