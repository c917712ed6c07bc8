/*
 * Moves access times. The kernel leaves that to the daemon, but sends it
 * nothing for a read that its cache can answer. So when a time is due to move,
 * the open sees to it:
 *
 * - A directory or a small file loses its cache, so that the first read comes
 *   to the daemon. The kernel asks for the time again after any such request.
 * - Any other file counts as read when it is opened for reading.
 * - So does a small file while a program sweeps through a tree, which would be
 *   slowed by one more request for each. The kernel is told at the close, since
 *   the program's fstat() would otherwise become a request too.
 *
 * Threads: any.
 */
#ifndef FS_FUSE_ATIME_H
#define FS_FUSE_ATIME_H

#include <stdatomic.h>

#include "fs/files/files.h"
#include "fs/fuse/libfuse.h"

struct server;

struct atimes {
	_Atomic enum atime_rule of_files, of_directories;
	/* How many opens have found a time due, since the last pause. */
	_Atomic uint64_t streak;
	_Atomic int64_t last_due_ns;
	/* The inode whose new time the kernel has yet to hear of, or 0. */
	_Atomic uint64_t untold_ino;
};

/* Call these with a new handle. They may clear `info->keep_cache`. */
void atime_open_file(struct server *server, fuse_ino_t ino,
		     struct fuse_file_info *info);
void atime_open_directory(struct server *server, fuse_ino_t ino,
			  struct fuse_file_info *info);

/* Call these before the reply. `info` is NULL for a symlink. */
void atime_read(struct server *server, fuse_ino_t ino,
		const struct fuse_file_info *info);
void atime_list(struct server *server, fuse_ino_t ino,
		const struct fuse_file_info *info);
void atime_copy(struct server *server, fuse_ino_t from,
		const struct fuse_file_info *from_info);

void atime_close(struct server *server, fuse_ino_t ino);

#endif
