/* Checking a mountpoint before a mount, remounting and unmounting it. */
#ifndef FS_FUSE_MOUNTPOINT_H
#define FS_FUSE_MOUNTPOINT_H

#include <errno.h>
#include <limits.h>
#include <sys/mount.h>

#include "fs/fuse/mount_options.h"

struct mountpoint {
	char path[PATH_MAX]; /* absolute, with no symlinks */
};

/*
 * Resolves a path without sending a request to the filesystem that is mounted
 * there, whose daemon may have died.
 */
int mountpoint_resolve(const char *path, struct mountpoint *out);

/* The same for any kind of file, which a bind mount may be on. */
int mountpoint_resolve_any(const char *path, struct mountpoint *out);

/* Returns the device number of what is mounted there, without a request. */
dev_t mountpoint_device(const char *path);

/* A request that is waiting when its daemon dies gets ECONNABORTED. */
static inline bool mountpoint_means_death(int err)
{
	return err == -ENOTCONN || err == -ECONNABORTED;
}

/* Returns whether a filesystem is mounted there whose daemon has died. */
bool mountpoint_is_dead(const char *path);

/* Fails, with the reason, if the store clearly cannot be mounted there. */
int mountpoint_check(const struct mountpoint *point, const char *store_path,
		     const struct mount_options *options, struct why *why);

/* Like umount2(2), but uses fusermount3 if the caller is not root. */
int mountpoint_detach(const struct mountpoint *point, int flags,
		      struct why *why);

/*
 * Returns once everything is durable and the store is unlocked. With MNT_DETACH
 * or MNT_FORCE in `flags` it neither syncs nor waits for the daemon.
 *
 * If bind mounts keep the daemon running, `why` names them. If it would have
 * waited for a writable store, it then returns -EADDRINUSE, and otherwise 0.
 * After any other success, `why` is empty.
 */
int mountpoint_unmount(const char *path, int flags, struct why *why);

struct remount {
	const char *store_path; /* must be what is mounted there, unless NULL */
	const char *path;
	const char *list; /* the options as they were given */
	const struct mount_options *options;
	/*
	 * mount(8) repeats the flags that are to stay, and leaves out others.
	 */
	bool is_whole_list;
};

/* Changes the flags of a mount, and returns once its daemon has followed. */
int mountpoint_remount(const struct remount *remount, struct why *why);

#endif
