/* Turns batches of dirty pages into runs. */
#ifndef FS_VOLUME_ENCODE_H
#define FS_VOLUME_ENCODE_H

#include "fs/volume/state.h"

/* An encoder thread, for a volume. It takes full batches only. */
void *encode_thread(void *volume);

/* Call after submitting pages. */
void encode_notify(struct volume *volume);

/* Waits until the encoders have room for more. May drop the lock. */
int encode_throttle(struct volume *volume);

/*
 * Brings the oldest dirty pages nearer to a pack, by encoding some or by
 * waiting for whoever is. There must be some. Drops the lock.
 */
int encode_help(struct volume *volume);

#endif
