/* The pleatfs mounts that this process can see. Touches none of them. */
#ifndef FS_FUSE_MOUNT_TABLE_H
#define FS_FUSE_MOUNT_TABLE_H

#include <limits.h>
#include <mntent.h>
#include <stdbool.h>
#include <sys/types.h>

/*
 * `mnt_fsname` is the store's absolute path, and `mnt_dir` the mountpoint. Both
 * last only for the visit. Anything but 0 ends the search and is returned.
 */
typedef int mounts_visit(void *arg, const struct mntent *mount);

/* In the order of mounting. Finds none if there is no /proc. */
int mounts_each(mounts_visit *visit, void *arg);

/* The same with other filesystems' mounts too, and how to tell them apart. */
int mounts_each_of_any_type(mounts_visit *visit, void *arg);
bool mounts_is_ours(const struct mntent *mount);

/*
 * Visits the mounts of one filesystem. Unlike `mnt_opts`, this tells the
 * options of each mount from those of the filesystem. A read-only bind mount of
 * a writable filesystem has "ro" only among the first.
 */
typedef void mounts_visit_options(void *arg, const char *of_mount,
				  const char *of_filesystem);
void mounts_each_of_device(dev_t device, mounts_visit_options *visit,
			   void *arg);

/* Returns a descriptor on which poll(2) gives POLLPRI after each change. */
int mounts_watch(void);

struct found_mount {
	struct mntent entry; /* points into the rest */
	char fsname[PATH_MAX], dir[PATH_MAX], type[64], options[1024];
};

/*
 * Finds the mount, of any type, that an absolute path with no symlinks is on.
 */
bool mounts_find_holder(const char *path, struct found_mount *out);

#endif
