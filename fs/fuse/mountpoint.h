/* The directory that a store is mounted on: before, and at the end. */
#ifndef FS_FUSE_MOUNTPOINT_H
#define FS_FUSE_MOUNTPOINT_H

#include <limits.h>
#include <sys/mount.h>

#include "fs/fuse/mount_options.h"

struct mountpoint {
	char path[PATH_MAX]; /* absolute, with no symlinks */
};

/* Asks nothing of whatever is mounted there, which may be dead. */
int mountpoint_resolve(const char *path, struct mountpoint *out);

/* Whether the daemon of what is mounted there has gone. */
bool mountpoint_is_dead(const char *path);

/* Says why the store cannot be mounted there, if that is known beforehand. */
int mountpoint_check(const struct mountpoint *point, const char *store_path,
		     const struct mount_options *options, struct why *why);

/* As umount2(2), for any user. */
int mountpoint_detach(const struct mountpoint *point, int flags,
		      struct why *why);

/*
 * Returns once all is durable and the store is free. With MNT_DETACH or
 * MNT_FORCE in `flags` it neither asks the daemon nor waits for it.
 */
int mountpoint_unmount(const char *path, int flags, struct why *why);

#endif
