/* Mounting a folder again at boot or login. */
#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "fs/inplace/work.h"

#define MOUNT_HELPER "/sbin/mount.fuse.pleatfs"

/* As sd_booted(3) asks. */
#define SYSTEMD_IS_RUNNING "/run/systemd/system"

static int copy_attributes(const char *path, int fd)
{
	char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
	ssize_t names_bytes = listxattr(path, names, sizeof(names));
	struct stat old = { .st_mode = 0644, .st_uid = -1, .st_gid = -1 };

	stat(path, &old);
	for (char *name = names; name - names < names_bytes;
	     name += strlen(name) + 1) {
		ssize_t size = getxattr(path, name, value, sizeof(value));

		if (size >= 0)
			fsetxattr(fd, name, value, size, 0);
	}
	return fchown(fd, old.st_uid, old.st_gid) ||
			       fchmod(fd, old.st_mode & ALLPERMS)
		       ? -errno
		       : 0;
}

int automount_write(const char *path, const char *text, size_t size)
{
	char *draft = text_format("%s.pleatfs-new", path);
	int fd = draft ? io_open(AT_FDCWD, draft, O_WRONLY | O_CREAT | O_TRUNC)
		       : -ENOMEM;
	int err = MIN(fd, 0);

	if (!err) {
		err = copy_attributes(path, fd)
			      ?: io_write(fd, text, size, 0)
			      ?: io_sync(fd) ?: io_rename(AT_FDCWD, draft, path);
		close(fd);
		if (err)
			unlink(draft);
	}
	free(draft);
	return err ?: folder_sync_beside(path);
}

char *automount_find(const struct folder *folder)
{
	return fstab_has(folder) ? strdup(FSTAB_PATH) : unit_find(folder);
}

static int check_unit(const struct folder *folder, struct why *why)
{
	char *path = unit_path(folder);
	bool has_place = path && !folder_path_is_within(path, folder->dir);

	free(path);
	if (access(SYSTEMD_IS_RUNNING, F_OK))
		return why_set(why, -ENOTSUP, "systemd is not running");
	if (!has_place)
		return why_set(why, -ENOTSUP,
			       "its unit would be in the folder itself");
	return 0;
}

int automount_check(const struct folder *folder, struct why *why)
{
	if (geteuid())
		return check_unit(folder, why);
	if (access(MOUNT_HELPER, X_OK))
		return why_set(why, -ENOTSUP, MOUNT_HELPER " is not installed");
	return 0;
}

int automount_enable(const struct folder *folder, struct why *why)
{
	int err = automount_check(folder, why);

	if (err)
		return err;
	err = geteuid() ? unit_enable(folder) : fstab_set(folder, true);
	return err ? why_set(why, err, "%s cannot be written (%s)",
			     geteuid() ? "its unit in ~/.config/systemd/user"
				       : FSTAB_PATH,
			     strerror(-err))
		   : 0;
}

int automount_disable(const struct folder *folder, struct why *why)
{
	int err = unit_disable(folder);

	if (err)
		return why_set(why, err,
			       "cannot remove the unit for %s from"
			       " ~/.config/systemd/user: %s",
			       folder->dir, strerror(-err));
	err = fstab_has(folder) ? fstab_set(folder, false) : 0;
	return err ? why_set(why, err,
			     "have root remove the line for %s from " FSTAB_PATH
			     ": %s",
			     folder->dir, strerror(-err))
		   : 0;
}
