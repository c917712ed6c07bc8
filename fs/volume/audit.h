/*
 * In the test build, these check the cache against the counters at each commit.
 * They compare changes and not totals, so a store whose counters were already
 * wrong does not trip them. In other builds they do nothing.
 */
#ifndef FS_VOLUME_AUDIT_H
#define FS_VOLUME_AUDIT_H

#include "fs/volume/state.h"

/* After a swap: works out what the closing epoch should add to the counters. */
void audit_swap(struct volume *volume);

/* After that epoch has settled: checks it, and the cache's own accounts. */
void audit_commit(struct volume *volume, const struct meta_counters *before,
		  const struct meta_counters *after);

#endif
