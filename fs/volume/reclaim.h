/*
 * Returns dead space to the host: sweeps orphans, moves what is live out of
 * wasteful packs, deletes dead ones and shrinks the metadata.
 */
#ifndef FS_VOLUME_RECLAIM_H
#define FS_VOLUME_RECLAIM_H

#include "fs/volume/state.h"

/* How much waste to put up with. Moving bytes costs as much as writing them. */
enum reclaim_level {
	RECLAIM_BUSY,
	RECLAIM_IDLE,
	RECLAIM_DISK_FULL,
	RECLAIM_THOROUGH,
	RECLAIM_EVEN_LINKED, /* which may take more space than it returns */
};

/* Without the lock. Returns 1 after a bounded step with more to do. */
int reclaim_step(struct volume *volume, enum reclaim_level level);

/*
 * Without the lock. Looks at the host anew, and says whether a step would now
 * move a pack.
 */
bool reclaim_would_move(struct volume *volume, enum reclaim_level level);

/* Whether writers should give way to work on much dead or dying space. */
bool reclaim_is_behind(const struct volume *volume);

#endif
