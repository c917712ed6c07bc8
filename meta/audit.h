/*
 * What verify and repair ask of a whole database. Errors are as in
 * meta/rows.h. A visitor may use the connection, but not this same call, and
 * its failure ends the call and is returned from it.
 */
#ifndef META_AUDIT_H
#define META_AUDIT_H

#include <stdatomic.h>

#include "base/log.h"
#include "meta/rows.h"

/* Long queries give -EINTR once `stop` is set. NULL ends the arrangement. */
void meta_stop_on(struct meta_db *db, const atomic_bool *stop);

/*
 * Checks every page, tree and index, and the format of every row. Gives
 * -EUCLEAN and a `why` for the first fault. Beside a writer, freeze `db`.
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
 * into the open transaction of `to`, and keeps none of its accounts. Sets
 * `*whole` to whether that was all of them.
 */
int meta_salvage(struct meta_db *from, struct meta_db *to, bool *whole);

#endif
