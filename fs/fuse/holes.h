/*
 * Where a file has holes, as programs may be told. While a handle is open that
 * could map it, a hole that the kernel has cached counts as data (cached.h).
 */
#ifndef FS_FUSE_HOLES_H
#define FS_FUSE_HOLES_H

#include "fs/fuse/server.h"

/* As files_seek(). */
int64_t holes_seek(struct server *server, uint64_t ino, int64_t offset,
		   int whence);

/*
 * Prepares attributes for the kernel, and returns how long it may keep them.
 * tar takes a file with no blocks for one of zeros, and does not read it.
 */
double holes_adjust_status(struct server *server, struct stat *status);

#endif
