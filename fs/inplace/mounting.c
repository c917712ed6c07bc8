/* Mounting and unmounting a folder's store, and other mounts near it. */
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fs/fuse/leave.h"
#include "fs/fuse/mount_table.h"
#include "fs/fuse/mountpoint.h"
#include "fs/inplace/work.h"
#include "fs/store/lock.h"

#define SETTLE_NS (3 * SECOND_NS)
#define PREFIX "pleatfs: "

enum { SETTLE_PAUSE_US = 5000 };

struct search {
	const struct folder *folder;
	const char *path;
	enum mounted found;
	struct why *why;
};

static bool is_of_store(const struct folder *folder, const struct mntent *mount)
{
	return mounts_is_ours(mount) &&
	       !strcmp(mount->mnt_fsname, folder->store);
}

static int match_point(void *arg, const struct mntent *mount)
{
	struct search *search = arg;

	if (!strcmp(mount->mnt_dir, search->path))
		search->found = is_of_store(search->folder, mount)
					? MOUNTED_STORE
					: MOUNTED_OTHER;
	return 0;
}

enum mounted mounting_at(const struct folder *folder, const char *path)
{
	struct search search = { .folder = folder, .path = path };

	mounts_each_of_any_type(match_point, &search);
	return search.found == MOUNTED_STORE && mountpoint_is_dead(path)
		       ? MOUNTED_DEAD
		       : search.found;
}

static int match_store(void *folder, const struct mntent *mount)
{
	return is_of_store(folder, mount);
}

void mounting_settle(const struct folder *folder)
{
	int64_t deadline = monotonic_ns() + SETTLE_NS;

	while (lock_has_writer(folder->store) &&
	       !mounts_each(match_store, (void *)folder) &&
	       monotonic_ns() < deadline)
		usleep(SETTLE_PAUSE_US);
}

/* Returns the wait status. The child keeps the folder's lock until it ends. */
static int run_mount(const struct work *work, const char *path, int said_fd)
{
	const struct folder *folder = work->folder;
	char program[PATH_MAX];
	char *argv[] = { "pleatfs",
			 "mount",
			 "-o",
			 (char *)folder->options,
			 (char *)folder->store,
			 (char *)path,
			 NULL };
	posix_spawn_file_actions_t actions;
	int status = 0;
	pid_t child;

	if (!realpath("/proc/self/exe", program))
		return -errno;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, said_fd, STDERR_FILENO);
	posix_spawn_file_actions_adddup2(&actions, work->parent_fd,
					 work->parent_fd);
	int err = -posix_spawn(&child, program, &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (!err)
		waitpid(child, &status, 0);
	return err ?: status;
}

/*
 * A new process mounts, so that the daemon has none of our threads or memory.
 */
int mounting_mount(struct work *work, const char *path)
{
	struct why said = { "" };
	int fd = memfd_create("stderr", MFD_CLOEXEC);
	int status = fd < 0 ? -errno : run_mount(work, path, fd);

	if (fd >= 0 && pread(fd, said.text, sizeof(said.text) - 1, 0) < 0)
		said.text[0] = '\0';
	if (fd >= 0)
		close(fd);
	if (status <= 0)
		return work_fail(work, status, "mount", work->folder->store);
	said.text[strcspn(said.text, "\n")] = '\0';

	size_t skipped =
		strncmp(said.text, PREFIX, strlen(PREFIX)) ? 0 : strlen(PREFIX);
	return why_set(work->why, -EPERM, "cannot mount a store here: %s",
		       said.text[0] ? said.text + skipped : "interrupted");
}

int mounting_unmount(struct work *work, const char *path)
{
	int err = 0;

	if (work->is_caller_in_it &&
	    mounting_at(work->folder, path) == MOUNTED_STORE)
		err = leave_ask(path, work->folder->store, work->why);

	enum mounted mounted = mounting_at(work->folder, path);
	if (err || (mounted != MOUNTED_STORE && mounted != MOUNTED_DEAD))
		return err;
	err = mountpoint_unmount(path, 0, work->why);
	if (err == -EBUSY)
		return why_set(work->why, err,
			       "%s is in use; close what is using it", path);
	return err;
}

static int check_mount(void *arg, const struct mntent *mount)
{
	const struct search *search = arg;

	if (!strcmp(mount->mnt_dir, search->path))
		return 0;
	if (folder_path_is_within(mount->mnt_dir, search->path))
		return why_set(search->why, -EBUSY,
			       "%s holds another mount, at %s; unmount that"
			       " first",
			       search->path, mount->mnt_dir);
	if (is_of_store(search->folder, mount))
		return why_set(search->why, -EBUSY,
			       "the store %s is mounted on %s; unmount that"
			       " first",
			       search->folder->store, mount->mnt_dir);
	return 0;
}

int mounting_refuse_others(struct work *work, const char *path)
{
	struct search search = { .folder = work->folder,
				 .path = path,
				 .why = work->why };

	return mounts_each_of_any_type(check_mount, &search);
}
