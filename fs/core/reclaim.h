/*
 * Returns dead space to the host: sweeps orphans, moves what is live out of
 * wasteful packs, deletes dead ones and shrinks the metadata.
 */
#ifndef FS_CORE_RECLAIM_H
#define FS_CORE_RECLAIM_H

#include "fs/core/core.h"

/* How much waste to put up with. Moving bytes costs as much as writing them. */
enum reclaim_level {
	RECLAIM_BUSY,
	RECLAIM_IDLE,
	RECLAIM_DISK_FULL,
	RECLAIM_THOROUGH,
};

/* The thread that reclaims in the background, for a volume. */
void *reclaim_thread(void *volume);

/* Without the lock. Returns 1 after a bounded step with more to do. */
int reclaim_step(struct volume *volume, enum reclaim_level level);

/* Whether writers should give way to work on much dead or dying space. */
bool reclaim_is_behind(const struct volume *volume);

#endif
