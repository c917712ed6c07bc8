/* What kind of filesystem holds a file, and so which checks mean anything. */
#ifndef BASE_HOST_H
#define BASE_HOST_H

#include <limits.h>
#include <stdbool.h>

/*
 * How many stacked filesystems are followed. A limit is needed because a
 * backing directory may lie under its own mountpoint.
 */
enum { HOST_STACK_MAX = 4 };

struct host_kind {
	char type[64]; /* as mount(8) shows it */
	/* Other machines can reach its files, and our locks may not. */
	bool is_remote;
	/*
	 * It shows files that can also be reached and changed by another route,
	 * as an overlay or a network filesystem does. Its device numbers,
	 * locks, leases and cached attributes then say nothing about that
	 * route.
	 */
	bool is_view;
	bool is_fuse;
	bool is_pleatfs;
	/* Where a FUSE filesystem says that it keeps its data, or "". */
	char backing[PATH_MAX];
};

/* `fd` may be O_PATH. Without /proc, anything on FUSE is a local view. */
void host_identify(int fd, struct host_kind *out);

/* Returns false if /sys is not mounted. */
bool host_is_journaled_ext4(int fd);

/*
 * If `kind` is a local FUSE filesystem, syncs the filesystems that it keeps its
 * data on. gocryptfs needs this: it keeps a hidden file in each directory, no
 * fsync through it covers that file, and without it the names in a new
 * directory cannot be decrypted.
 */
int host_sync_backing(const struct host_kind *kind);

#endif
