/*
 * Reports a file's holes to programs. While a handle is open that could map the
 * file for writing, a hole that the kernel has cached counts as data, since it
 * may be dirty (see kernel_cache.h).
 */
#ifndef FS_FUSE_HOLES_H
#define FS_FUSE_HOLES_H

#include "fs/fuse/server.h"

/* Like files_seek(), but counts cached holes as data. */
int64_t holes_seek(struct server *server, uint64_t ino, int64_t offset,
		   int whence);

/*
 * Prepares attributes for the kernel, and returns for how many seconds it may
 * cache them. tar assumes that a file with no blocks holds only zeros, and does
 * not read it. So a file that may have dirty mapped pages reports at least one
 * page.
 */
double holes_adjust_status(struct server *server, struct stat *status);

#endif
