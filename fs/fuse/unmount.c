/* Unmounting, and waiting for the daemon to save everything. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "fs/fuse/mount_table.h"
#include "fs/fuse/mountpoint.h"
#include "fs/fuse/outcome.h"
#include "fs/fuse/writeback.h"

#define WRITEBACK_POLL_NS (50 * MS_NS)
#define WRITEBACK_WAIT_NS (60 * SECOND_NS)

/* `said` receives the first line that fusermount3 printed. */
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
	bool is_writer, is_dead, is_covered;
	bool is_synced;
	dev_t device;
	struct writeback_status writeback;
};

static int match_point(void *arg, const struct mntent *entry)
{
	struct mount *mount = arg;

	if (strcmp(entry->mnt_dir, mount->point.path) != 0)
		return 0;
	mount->is_covered = !mounts_is_ours(entry);
	if (!mount->is_covered) {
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

static int match_living(void *store, const struct mntent *entry)
{
	return match_store(store, entry) && !mountpoint_is_dead(entry->mnt_dir);
}

static int find_mount(const char *path, struct mount *out, struct why *why)
{
	int err = mountpoint_resolve_any(path, &out->point);

	if (err)
		return why_set(why, err, "cannot unmount %s: %s", path,
			       strerror(-err));
	mounts_each_of_any_type(match_point, out);
	if (out->store[0] && out->is_covered)
		return why_set(why, -EBUSY,
			       "another filesystem is mounted over %s; unmount"
			       " that first",
			       path);
	out->device = mountpoint_device(out->point.path);
	if (out->store[0])
		return 0;
	return why_set(why, -EINVAL,
		       mounts_each(match_store, out->point.path)
			       ? "%s is a store; give its mountpoint instead"
			       : "%s is not a pleatfs mountpoint; 'findmnt -t"
				 " fuse.pleatfs' lists those there are",
		       path);
}

/*
 * The kernel may still be writing back the pages of a mapping that has ended,
 * and an unmount would drop the rest. It releases the handle of the mapping
 * after the last page. So this waits while such handles exist and write-backs
 * keep arriving.
 */
static void await_writeback(int fd, struct writeback_status *status)
{
	int64_t deadline = monotonic_ns() + WRITEBACK_WAIT_NS;
	uint64_t seen = UINT64_MAX;

	while (!ioctl(fd, WRITEBACK_STATUS, status) &&
	       status->mappable_handles && status->begun != seen &&
	       monotonic_ns() < deadline) {
		seen = status->ended;
		nanosleep(&(struct timespec){ .tv_nsec = WRITEBACK_POLL_NS },
			  NULL);
	}
}

/* A single file can be bound too, but opening a device may have effects. */
static int open_top(const char *path)
{
	int fd = io_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
	struct stat status;

	if (fd != -ENOTDIR)
		return fd;
	if (stat(path, &status))
		return -errno;
	/* With O_DIRECT, the open does not count as a read. */
	return S_ISREG(status.st_mode)
		       ? io_open(AT_FDCWD, path, O_RDONLY | O_DIRECT)
		       : fd;
}

/* Makes the daemon commit while the mount can still report an error. */
static int sync_mount(struct mount *mount)
{
	int fd = open_top(mount->point.path);
	int err = fd;

	if (fd >= 0) {
		syncfs(fd);
		await_writeback(fd, &mount->writeback);
		err = fsync(fd) ? -errno : 0;
		close(fd);
	}
	mount->is_synced = !err;
	mount->is_dead = mountpoint_means_death(err);
	/* A mount listed as read-only may be a bind mount of a writable one. */
	mount->is_writer |= !mount->is_dead && lock_has_writer(mount->store);
	/*
	 * Even root cannot enter another user's mount. The store's lock then
	 * shows whether the daemon is alive.
	 */
	if (fd == -EACCES) {
		int dir_fd =
			io_open(AT_FDCWD, mount->store, O_RDONLY | O_DIRECTORY);

		mount->is_dead = dir_fd >= 0 && store_is_at(dir_fd) &&
				 !lock_is_held(dir_fd);
		if (dir_fd >= 0)
			close(dir_fd);
	}

	bool has_tried_to_save = fd >= 0 && !mount->is_dead && mount->is_writer;
	return has_tried_to_save ? err : 0;
}

static bool host_is_full(const char *store_path)
{
	struct statvfs host;

	return !statvfs(store_path, &host) &&
	       host.f_bavail * host.f_frsize < MIB;
}

/* Call after the daemon has exited. Fails unless it saved everything. */
static int check_outcome(const struct mount *mount,
			 const struct lock_holder *holder, struct why *why)
{
	struct why cause;
	enum outcome_state state = outcome_read(mount->store, holder, &cause);

	if (state == OUTCOME_FAILED)
		return why_set(why, -EIO, "%s is unmounted, but %s",
			       mount->point.path, cause.text);
	if (state != OUTCOME_PENDING)
		return 0;
	if (mount->is_dead) {
		log_line(LOG_WARNING,
			 "the daemon of %s had died; changes of its last five"
			 " seconds that were not synced may be missing",
			 mount->point.path);
		return 0;
	}
	/* On a full disk, the daemon may have had no room to record success. */
	if (mount->is_synced && host_is_full(mount->store))
		return 0;
	return why_set(
		why, -EIO,
		"%s is unmounted, but its daemon did not confirm that the"
		" last changes were saved; run 'pleatfs verify' on %s",
		mount->point.path, mount->store);
}

struct leftovers {
	const struct mount *mount;
	struct why *why;
	unsigned count;
};

static int name_leftover(void *arg, const struct mntent *entry)
{
	struct leftovers *left = arg;
	struct why before = *left->why;

	/* Another read-only mount of the store has a daemon of its own. */
	if (!match_store((void *)left->mount->store, entry) ||
	    !(left->mount->is_writer ||
	      mountpoint_device(entry->mnt_dir) == left->mount->device) ||
	    mountpoint_is_dead(entry->mnt_dir))
		return 0;
	why_set(left->why, 0, "%s%s %s%s", before.text,
		left->count++ ? "," : "", entry->mnt_dir,
		hasmntopt(entry, MNTOPT_RO) ? " (read-only)" : "");
	return 0;
}

/* Returns whether the daemon still serves other mounts, and says which. */
static bool find_leftovers(const struct mount *mount, struct why *why)
{
	struct leftovers left = { mount, why, 0 };

	why_set(why, 0, "%s is unmounted, but its store is still mounted on",
		mount->point.path);
	mounts_each(name_leftover, &left);
	if (!left.count)
		why->text[0] = '\0';
	return left.count;
}

int mountpoint_unmount(const char *path, int flags, struct why *why)
{
	struct mount mount = { 0 };
	struct lock_holder holder;
	int err = find_mount(path, &mount, why);

	if (err)
		return err;
	if (flags) {
		err = mountpoint_detach(&mount.point, flags, why);
		if (!err)
			find_leftovers(&mount, why);
		return err;
	}

	int sync_err = sync_mount(&mount);
	if (io_is_full(sync_err))
		return why_set(
			why, sync_err,
			"%s has changes that do not fit on the disk; free"
			" space beside the store and try again; 'pleatfs"
			" stats' on the mountpoint shows how much",
			path);
	lock_read_holder(mount.store, &holder);
	/*
	 * Files that are open on a dead mount are useless, so they need not
	 * keep it busy.
	 */
	err = mountpoint_detach(&mount.point, mount.is_dead ? MNT_DETACH : 0,
				why);
	if (err)
		return err;

	/* The daemon keeps running while a bind mount of the store remains. */
	bool is_last = !mounts_each(match_living, mount.store);
	if (!mount.is_writer) {
		find_leftovers(&mount, why);
		if (is_last)
			lock_wait_for_readers(mount.store);
		return 0;
	}
	if (is_last && !lock_wait_for(mount.store, &holder))
		return why_set(why, -EALREADY,
			       "%s is unmounted here, but its store is still in"
			       " use (%s); unmount it in other containers too",
			       path, holder.text);
	if (sync_err)
		return why_set(why, sync_err,
			       "%s is unmounted, but its last changes were"
			       " not saved (%s); run 'pleatfs verify' on %s",
			       path, strerror(-sync_err), mount.store);
	if (mount.writeback.lost_files)
		return why_set(why, -EIO,
			       "%s is unmounted, but " WRITEBACK_LOST, path,
			       mount.writeback.lost_files);
	if (find_leftovers(&mount, why))
		return -EADDRINUSE;
	return is_last ? check_outcome(&mount, &holder, why) : 0;
}
