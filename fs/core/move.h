#ifndef FS_CORE_MOVE_H
#define FS_CORE_MOVE_H

#include "fs/core/core.h"

/*
 * Copies the live pages of a sealed pack to the open one. The next commit
 * leaves it dead. -EIO if some of it cannot be read. Drops the lock.
 */
int move_pack(struct volume *volume, uint64_t id);

#endif
