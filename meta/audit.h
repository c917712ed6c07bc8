/*
 * Checks and scans of a whole database, for verify and repair. Errors are as in
 * meta/rows.h. A visitor may use the connection, but may not call the function
 * that is visiting. If it fails, the scan ends and returns that error.
 */
#ifndef META_AUDIT_H
#define META_AUDIT_H

#include <stdatomic.h>

#include "base/log.h"
#include "meta/rows.h"

/* Makes long queries return -EINTR once `stop` is set. NULL turns that off. */
void meta_stop_on(struct meta_db *db, const atomic_bool *stop);

/*
 * Checks every page, tree and index, and the format of every row. Returns
 * -EUCLEAN and a `why` for the first fault. If the store has a writer, `db`
 * must be frozen.
 */
int meta_audit(struct meta_db *db, struct why *why);

typedef int meta_inode_visit(void *arg, struct meta_inode *inode);
typedef int meta_extent_visit(void *arg, const struct meta_extent *extent);

int meta_each_inode(struct meta_db *db, meta_inode_visit *visit, void *arg);

/* `run` may be RUN_LOST. */
int meta_each_extent_of_run(struct meta_db *db, uint64_t run,
			    meta_extent_visit *visit, void *arg);

/* Raises each NEXT counter past every id in the tables. */
int meta_raise_next_ids(struct meta_db *db, struct meta_counters *counters);

/*
 * Copies every inode, entry, extent and run that is readable and well formed
 * into the open transaction of `to`. It does not update the counters or the
 * pack table. Sets `*whole` to whether every row could be copied.
 */
int meta_salvage(struct meta_db *from, struct meta_db *to, bool *whole);

#endif
