/* The pleatfs mounts that this process can see. Touches none of them. */
#ifndef FS_FUSE_MOUNT_TABLE_H
#define FS_FUSE_MOUNT_TABLE_H

#include <mntent.h>
#include <stdbool.h>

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

#endif
