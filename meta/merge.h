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
	/* The newer sources may have lost rows unnoticed, so G1 is waived. */
	bool distrusts_absence;
	/* `from` may have used the same ids for other things. */
	bool is_foreign;
	/* No source has used an inode number from this one on. */
	uint64_t free_ino;
};

/*
 * Works in the open transaction of `to`, before meta/rules.h is applied. It
 * does not update the counters or the pack table.
 */
int meta_merge(const struct meta_merge *merge);

/* The parts of an inode that a merge can take from the earlier moment. */
enum merge_take { TAKE_ATTRIBUTES, TAKE_NAME, TAKE_CONTENTS, TAKE_COUNT };

/* Visits the inodes for which the last merge took that part. */
int meta_merge_each(struct meta_db *to, enum merge_take take,
		    meta_rule_visit *visit, void *arg);

#endif
