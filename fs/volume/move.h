#ifndef FS_VOLUME_MOVE_H
#define FS_VOLUME_MOVE_H

#include "fs/volume/state.h"

/*
 * Copies the live pages of a sealed pack to the open one, so that the next
 * commit leaves the old pack dead. Returns -EIO if some of it cannot be read.
 * Drops the lock.
 *
 * The space is claimed before anything is written. It may come from the reserve
 * only if deleting the pack `frees_space`.
 */
int move_pack(struct volume *volume, const struct meta_pack *pack,
	      bool frees_space);

#endif
