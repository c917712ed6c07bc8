/*
 * Finds the programs that use a directory. Only root sees those of other users.
 * Their writing still shows in the leases that an inspection and a transfer
 * take.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/inplace/work.h"

enum { CWD_LOOKS = 25, CWD_PAUSE_US = 20 * 1000 };

struct search {
	struct work *work;
	const char *top;
	struct statx status; /* of the top */
	const char *pid;
	int process_fd;
};

/* This sends no request to a FUSE daemon. */
static bool look_at(int dir_fd, const char *path, struct statx *out)
{
	return !statx(dir_fd, path, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO,
		      out);
}

static bool same_device(const struct statx *a, const struct statx *b)
{
	return a->stx_dev_major == b->stx_dev_major &&
	       a->stx_dev_minor == b->stx_dev_minor;
}

/* A container may have the same path, and so may what a mount covers. */
static bool is_on_top_device(const struct search *search, int dir_fd,
			     const char *path)
{
	struct statx status;

	return look_at(dir_fd, path, &status) &&
	       same_device(&status, &search->status);
}

static FILE *open_text(int dir_fd, const char *name)
{
	int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (fd >= 0 && !file)
		close(fd);
	return file;
}

static int refuse(const struct search *search, const char *path)
{
	FILE *comm = open_text(search->process_fd, "comm");
	char name[32] = "";

	if (comm && fgets(name, sizeof(name), comm))
		name[strcspn(name, "\n")] = '\0';
	if (comm)
		fclose(comm);
	return why_set(search->work->why, -EBUSY,
		       "%s is in use by %s (process %s); close that first",
		       path, name, search->pid);
}

static bool leads_inside(const struct search *search, int dir_fd,
			 const char *link, char *target)
{
	ssize_t size = readlinkat(dir_fd, link, target, PATH_MAX - 1);

	target[MAX(size, 0)] = '\0';
	return folder_path_is_within(target, search->top) &&
	       is_on_top_device(search, dir_fd, link);
}

static int check_link(const struct search *search, int dir_fd, const char *link)
{
	char target[PATH_MAX];

	return leads_inside(search, dir_fd, link, target)
		       ? refuse(search, target)
		       : 0;
}

static int check_descriptors(const struct search *search)
{
	int fd = openat(search->process_fd, "fd", O_RDONLY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	int err = 0;

	if (!dir) {
		if (fd >= 0)
			close(fd);
		return 0;
	}
	for (const struct dirent *entry; !err && (entry = readdir(dir));)
		err = check_link(search, fd, entry->d_name);
	closedir(dir);
	return err;
}

/* Checks the paths that end the lines of a table in /proc. Closes it. */
static int check_table(const struct search *search, FILE *table,
		       int (*check)(const struct search *, const char *path))
{
	size_t capacity = 0;
	char *line = NULL;
	int err = 0;

	while (table && !err && getline(&line, &capacity, table) > 0) {
		const char *path = strchr(line, '/');

		line[strcspn(line, "\n")] = '\0';
		if (path && folder_path_is_within(path, search->top))
			err = check(search, path);
	}
	free(line);
	if (table)
		fclose(table);
	return err;
}

static int check_mapping(const struct search *search, const char *path)
{
	char rooted[PATH_MAX + sizeof("root")];

	snprintf(rooted, sizeof(rooted), "root%s", path);
	return is_on_top_device(search, search->process_fd, rooted)
		       ? refuse(search, path)
		       : 0;
}

static int check_socket(const struct search *search, const char *path)
{
	return is_on_top_device(search, AT_FDCWD, path)
		       ? why_set(search->work->why, -EBUSY,
				 "%s is in use by a program that listens on it;"
				 " close that first",
				 path)
		       : 0;
}

/* A shell's child joins its pipeline a moment after the fork. */
static int check_cwd(const struct search *search)
{
	pid_t pid = (pid_t)strtol(search->pid, NULL, 10);
	char cwd[PATH_MAX];

	if (!leads_inside(search, search->process_fd, "cwd", cwd))
		return 0;
	for (int looks = 1; !callers_include(pid); looks++) {
		if (looks == CWD_LOOKS)
			return refuse(search, cwd);
		usleep(CWD_PAUSE_US);
	}
	search->work->is_caller_in_it = true;
	return 0;
}

static int check_process(const struct search *search)
{
	int fd = search->process_fd;

	return check_cwd(search) ?: check_link(search, fd, "root")
		       ?: check_descriptors(search)
		       ?: check_table(search, open_text(fd, "maps"),
				      check_mapping);
}

int users_refuse(struct work *work, const char *path)
{
	struct search search = { .work = work, .top = path };
	int err = 0;

	if (!look_at(AT_FDCWD, path, &search.status))
		return errno == ENOENT ? 0
				       : work_fail(work, -errno, "open", path);

	DIR *all = opendir("/proc");
	if (!all)
		return work_fail(work, -errno, "read", "/proc");
	for (const struct dirent *entry; !err && (entry = readdir(all));) {
		search.pid = entry->d_name;
		search.process_fd = strtol(search.pid, NULL, 10) > 0
					    ? openat(dirfd(all), search.pid,
						     O_PATH | O_CLOEXEC)
					    : -1;
		if (search.process_fd < 0)
			continue;
		err = check_process(&search);
		close(search.process_fd);
	}
	closedir(all);
	return err
		       ?: check_table(&search,
				      open_text(AT_FDCWD, "/proc/net/unix"),
				      check_socket);
}
