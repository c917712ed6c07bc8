/*
 * Corrects the shares of solid runs that earlier releases divided evenly among
 * their pages. Once part of such a run has died, its pack's account can hide
 * nearly all of the dead bytes. Only rows change, and no byte of a pack.
 */
#ifndef FS_VOLUME_REWEIGH_H
#define FS_VOLUME_REWEIGH_H

#include "fs/volume/state.h"

/*
 * Looks through some of the packs in which pages have died since the last look,
 * and commits what it corrects. Returns 1 if there may be more to do. Needs
 * the reclaim mutex, and drops the lock.
 */
int reweigh_step(struct volume *volume);

#endif
