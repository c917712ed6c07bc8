/* Taking a mount away, and waiting for its daemon. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "fs/admin/mounts.h"
#include "fs/fuse/mountpoint.h"
#include "fs/store/lock.h"

/* Leaves in `said` the first line that it printed. */
static int run_fusermount(const char *path, bool lazy, struct why *said)
{
	char *argv[] = { "fusermount3", lazy ? "-uz" : "-u", "--", (char *)path,
			 NULL };
	posix_spawn_file_actions_t actions;
	int pipe_fds[2], status = 0;
	pid_t child;

	if (pipe2(pipe_fds, O_CLOEXEC))
		return why_set(said, -errno, "%m");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, pipe_fds[1], STDERR_FILENO);
	int err = -posix_spawnp(&child, argv[0], &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(pipe_fds[1]);

	if (!err)
		waitpid(child, &status, 0);
	ssize_t size = read(pipe_fds[0], said->text, sizeof(said->text) - 1);
	close(pipe_fds[0]);
	said->text[MAX(size, 0)] = '\0';
	said->text[strcspn(said->text, "\n")] = '\0';
	if (err)
		return why_set(said, err,
			       "cannot run fusermount3 (%s); install fuse3",
			       strerror(-err));
	if (!status)
		return 0;
	return strstr(said->text, strerror(EBUSY)) ? -EBUSY : -EPERM;
}

int mountpoint_detach(const struct mountpoint *point, int flags,
		      struct why *why)
{
	struct why cause;
	int err = 0;

	if (geteuid())
		err = run_fusermount(point->path, flags & MNT_DETACH, &cause);
	else if (umount2(point->path, UMOUNT_NOFOLLOW | flags))
		err = why_set(&cause, -errno, "%m");
	if (err == -EBUSY)
		return why_set(why, err,
			       "%s is busy; close what is using it, or unmount"
			       " with --lazy",
			       point->path);
	return err ? why_set(why, err, "cannot unmount %s: %s", point->path,
			     cause.text)
		   : 0;
}

struct mount {
	struct mountpoint point;
	char store[PATH_MAX]; /* empty if there is no mount */
	bool is_writer;
};

static int match_point(void *arg, const struct mntent *entry)
{
	struct mount *mount = arg;

	if (!strcmp(entry->mnt_dir, mount->point.path)) {
		snprintf(mount->store, sizeof(mount->store), "%s",
			 entry->mnt_fsname);
		mount->is_writer = !hasmntopt(entry, MNTOPT_RO);
	}
	return 0;
}

static int match_store(void *store, const struct mntent *entry)
{
	return !strcmp(entry->mnt_fsname, store);
}

static int find_mount(const char *path, struct mount *out, struct why *why)
{
	int err = mountpoint_resolve(path, &out->point);

	if (err)
		return why_set(why, err, "cannot unmount %s: %s", path,
			       strerror(-err));
	mounts_each(match_point, out);
	if (out->store[0])
		return 0;
	return why_set(why, -EINVAL,
		       mounts_each(match_store, out->point.path)
			       ? "%s is a store; give its mountpoint instead"
			       : "%s is not a pleatfs mountpoint; 'findmnt -t"
				 " fuse.pleatfs' lists those there are",
		       path);
}

/* The only way to learn whether the daemon could save everything. */
static int sync_mount(const struct mountpoint *point)
{
	int fd = open(point->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return 0;
	syncfs(fd);

	int err = fsync(fd) && errno != ENOTCONN ? -errno : 0;
	close(fd);
	return err;
}

static int unmount_reader(struct mount *mount, struct why *why)
{
	int err = mountpoint_detach(&mount->point, 0, why);

	if (!err && !mounts_each(match_store, mount->store))
		lock_wait_for_readers(mount->store);
	return err;
}

int mountpoint_unmount(const char *path, int flags, struct why *why)
{
	struct mount mount = { 0 };
	struct lock_holder holder;
	int err = find_mount(path, &mount, why);

	if (err)
		return err;
	if (flags)
		return mountpoint_detach(&mount.point, flags, why);
	if (!mount.is_writer)
		return unmount_reader(&mount, why);

	int sync_err = sync_mount(&mount.point);
	if (io_is_full(sync_err))
		return why_set(
			why, sync_err,
			"%s has changes that do not fit on the disk; free"
			" some space beside the store and try again",
			path);
	lock_read_holder(mount.store, &holder);
	err = mountpoint_detach(&mount.point, 0, why);
	if (err)
		return err;

	/* A bind mount rightly keeps the daemon. */
	if (!mounts_each(match_store, mount.store) &&
	    !lock_wait_for(mount.store, &holder))
		return why_set(why, -EALREADY,
			       "%s is unmounted here, but its store is still in"
			       " use (%s); unmount it in other containers too",
			       path, holder.text);
	return sync_err ? why_set(why, sync_err,
				  "%s is unmounted, but its last changes were"
				  " not saved (%s); run 'pleatfs verify' on %s",
				  path, strerror(-sync_err), mount.store)
			: 0;
}
