/* Turns batches of dirty pages into runs. */
#ifndef FS_VOLUME_ENCODE_H
#define FS_VOLUME_ENCODE_H

#include "fs/volume/state.h"

/* Returns NULL without memory. */
struct encoders *encoders_new(void);

/*
 * An encoder thread takes only full batches of the open epoch, and whatever the
 * closing epoch has left. Wake the threads once the volume is stopping.
 */
void *encode_thread(void *volume);
unsigned encode_thread_count(const struct volume *volume);
void encode_wake_threads(struct volume *volume);

/*
 * Wakes an encoder if there is a batch for it. Call it after submitting pages.
 */
void encode_notify(struct volume *volume);

/* Waits until the encoders have room for more. May drop the lock. */
int encode_throttle(struct volume *volume);

/*
 * Encodes a batch of the oldest dirty pages, or waits for the threads that are
 * encoding them. There must be some such pages. Drops the lock.
 */
int encode_help(struct volume *volume);

#endif
