/* The process that serves a mount, from its start to its last commit. */
#ifndef FS_FUSE_DAEMON_H
#define FS_FUSE_DAEMON_H

#include "fs/fuse/mount_options.h"

/*
 * Mounts a store, and logs any failure as one line. In the foreground it
 * returns when the mount has ended, and otherwise as soon as the mount serves
 * requests. Call it before starting any thread.
 */
int daemon_mount(const char *store_path, const char *mountpoint,
		 const struct mount_options *options, bool foreground);

#endif
