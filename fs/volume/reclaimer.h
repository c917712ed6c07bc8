/*
 * Decides when reclaim runs in the background, and how hard: after commits that
 * leave much dead, once the volume is idle, and when the host changes, because
 * its disk fills or a snapshot goes.
 */
#ifndef FS_VOLUME_RECLAIMER_H
#define FS_VOLUME_RECLAIMER_H

#include "fs/volume/state.h"

/* Returns NULL without memory. */
struct reclaimer *reclaimer_new(struct volume *volume);

/* Wake the thread once the volume is stopping. */
void *reclaimer_thread(void *volume);
void reclaimer_wake_thread(struct volume *volume);

/*
 * Asks for reclaim now, with the tolerance of a volume that is being written.
 */
void reclaimer_call(struct volume *volume);

/* Asks for a closer look once the volume is idle. */
void reclaimer_tidy_later(struct volume *volume);

/* Whether it is reclaiming, or has been asked to. */
bool reclaimer_is_busy(const struct volume *volume);

#endif
