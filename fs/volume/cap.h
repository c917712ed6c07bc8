/*
 * The cap on a store's size. The quota (base/quota.h) enforces it, so the rest
 * of the volume meets it as a full disk.
 *
 * A store that is over its cap needs room to delete in, like any other. So its
 * quota stays at the size that it had, with a whole reserve, and it takes no
 * new data until it fits.
 *
 * None of these may be called with the volume's lock, but for
 * cap_is_exceeded().
 */
#ifndef FS_VOLUME_CAP_H
#define FS_VOLUME_CAP_H

#include "fs/volume/state.h"

/* The first returns NULL without memory, and the last accepts NULL. */
struct caps *caps_new(void);
void caps_free(struct caps *caps);

/* Call once the database is open, and before anything is written. */
int cap_begin(struct volume *volume, const struct bounds *mount);

/* Whether the store is still over its cap. May drop the lock. */
bool cap_is_exceeded(struct volume *volume);

#endif
