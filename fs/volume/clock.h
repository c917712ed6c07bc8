/*
 * The time that files are stamped with. It is the kernel's own, so that times
 * on a mount and on the host are in the order of the changes.
 *
 * No clock of clock_gettime() gives it. The fine clock runs up to a tick ahead
 * of it. Since Linux 6.13, the coarse clock may be a tick behind it, because a
 * file that is changed just after a stat() gets a fine time, and no file gets
 * an earlier one from then on. So the kernel is asked to stamp a file in
 * memory.
 *
 * Threads: one at a time.
 */
#ifndef FS_VOLUME_CLOCK_H
#define FS_VOLUME_CLOCK_H

#include <time.h>

/* Returns a descriptor, which the caller closes. */
int clock_open(void);

struct timespec clock_now(int fd);

#endif
