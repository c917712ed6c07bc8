/* Queries that only whole-volume jobs need. The rules of meta/rows.h hold. */
#ifndef META_SEARCH_H
#define META_SEARCH_H

#include "meta/rows.h"

/* The first directory after `ino` that has entries. */
int meta_parent_next(struct meta_db *db, uint64_t ino, uint64_t *out);

/*
 * Lists the extents of run `after->run` that follow `after`, in the order of
 * the index. For the first call, zero the other members of `after`; for the
 * next, pass the last extent listed.
 */
int meta_extent_list_of_run(struct meta_db *db, const struct meta_extent *after,
			    struct meta_extent *out, int capacity);

/* Raises a run's effort, if the pages in `tried` are all that it has live. */
int meta_run_note_effort(struct meta_db *db, uint64_t id, uint32_t tried,
			 int effort);

/* Of the incompatible features in `among`, finds those that some run needs. */
int meta_find_features(struct meta_db *db, uint64_t among, uint64_t *out);

#endif
