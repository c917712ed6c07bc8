/* The checks that run before a mount. */
#include "fs/fuse/mountpoint.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "fs/folder/folder.h"
#include "fs/fuse/mount_table.h"
#include "fs/store/lock.h"

#define DEVICE "/dev/fuse"

static int resolve(const char *path, int flags, struct mountpoint *out)
{
	int fd = open(path, O_PATH | O_CLOEXEC | flags);
	char link[32];

	if (fd < 0)
		return -errno;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);

	ssize_t size = readlink(link, out->path, sizeof(out->path) - 1);
	int err = size < 0 ? -errno : 0;
	close(fd);
	out->path[MAX(size, 0)] = '\0';
	return err;
}

int mountpoint_resolve(const char *path, struct mountpoint *out)
{
	return resolve(path, O_DIRECTORY, out);
}

int mountpoint_resolve_any(const char *path, struct mountpoint *out)
{
	return resolve(path, 0, out);
}

dev_t mountpoint_device(const char *path)
{
	struct statx status = { 0 };

	statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, 0, &status);
	return makedev(status.stx_dev_major, status.stx_dev_minor);
}

bool mountpoint_is_dead(const char *path)
{
	struct statvfs status;

	return statvfs(path, &status) && mountpoint_means_death(-errno);
}

struct plan {
	const char *store, *point;
	bool read_only;
	struct why *why;
};

static int check_mount(void *arg, const struct mntent *mount)
{
	const struct plan *plan = arg;
	bool is_writer = !hasmntopt(mount, MNTOPT_RO);
	bool is_same_store = !strcmp(mount->mnt_fsname, plan->store);
	bool is_same_point = !strcmp(mount->mnt_dir, plan->point);
	bool can_share = plan->read_only && !is_writer && !is_same_point;
	struct lock_holder holder = { "read-only" };

	if (!is_same_store || can_share || mountpoint_is_dead(mount->mnt_dir))
		return 0;
	if (is_writer)
		lock_read_holder(plan->store, &holder);
	return why_set(plan->why, -EBUSY,
		       "%s is already mounted on %s (%s); use it there, or"
		       " unmount it first",
		       plan->store, mount->mnt_dir, holder.text);
}

/* Until the move has finished, the store has only some of the files. */
static int check_folder(const struct plan *plan)
{
	struct folder folder;

	if (folder_find(plan->store, &folder) ||
	    folder.state == FOLDER_COMPRESSED ||
	    strcmp(folder.dir, plan->point) != 0)
		return 0;
	folder_advise(&folder, plan->why);
	return -EBUSY;
}

static int check_store(const struct plan *plan)
{
	if (folder_path_is_within(plan->point, plan->store))
		return why_set(plan->why, -EINVAL,
			       "the mountpoint %s is inside the store; choose"
			       " a directory outside it",
			       plan->point);
	if (folder_path_is_within(plan->store, plan->point))
		return why_set(plan->why, -EINVAL,
			       "a mount on %s would hide the store; choose"
			       " a directory that does not contain it",
			       plan->point);
	return check_folder(plan) ?: mounts_each(check_mount, (void *)plan);
}

static int check_empty(const char *path, struct why *why)
{
	bool is_sealed = folder_is_sealed(path);
	DIR *dir = opendir(path);
	const struct dirent *entry;

	if (!dir && is_sealed)
		return 0;
	if (!dir)
		return why_set(why, -errno, "cannot mount on %s: %m", path);
	while ((entry = readdir(dir)) &&
	       (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
		folder_is_note(dirfd(dir), entry->d_name)))
		continue;

	bool is_store = entry && store_is_at(dirfd(dir));
	closedir(dir);
	if (entry && is_sealed)
		log_line(LOG_WARNING,
			 "files were put into %s while it was not mounted, and"
			 " the mount hides them; unmount it and run 'pleatfs"
			 " compress' on it to take them in",
			 path);
	if (!entry || is_sealed)
		return 0;
	return why_set(
		why, -ENOTEMPTY,
		is_store ? "the mountpoint %s is a store; give the store"
			   " first, and then the mountpoint"
			 : "the mountpoint %s is not empty; choose another,"
			   " or hide what is there with -o nonempty",
		path);
}

static int check_device(struct why *why)
{
	if (!faccessat(AT_FDCWD, DEVICE, R_OK | W_OK, AT_EACCESS))
		return 0;
	if (errno == ENOENT)
		return why_set(why, -ENODEV,
			       "there is no " DEVICE "; run 'modprobe fuse', or"
			       " start the container with --device " DEVICE);
	return why_set(why, -errno,
		       "cannot use " DEVICE
		       ": %m; have root run 'chmod 666 " DEVICE "'");
}

int mountpoint_check(const struct mountpoint *point, const char *store_path,
		     const struct mount_options *options, struct why *why)
{
	char store[PATH_MAX];
	struct plan plan = { store, point->path,
			     options->flags & MOUNT_READ_ONLY, why };

	if (mountpoint_is_dead(point->path))
		return why_set(why, -ENOTCONN,
			       "the daemon that served %s has died; run"
			       " 'pleatfs unmount' on it first",
			       point->path);

	/* If the store is missing, opening it will give the better message. */
	int err = realpath(store_path, store) ? check_store(&plan) : 0;
	if (!err && !(options->flags & MOUNT_NONEMPTY))
		err = check_empty(point->path, why);
	return err ? err : check_device(why);
}
