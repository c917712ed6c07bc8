/*
 * Decides when reclaim runs in the background, and how hard: after commits that
 * leave much dead, once the volume is idle, and when the host changes, because
 * its disk fills or a snapshot goes.
 */
#ifndef FS_VOLUME_RECLAIMER_H
#define FS_VOLUME_RECLAIMER_H

/* For a volume. */
void *reclaimer_thread(void *volume);

#endif
