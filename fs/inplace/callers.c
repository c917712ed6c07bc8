/*
 * Tells which processes only wait for this command: those that started it, such
 * as a shell or sudo, and the rest of its pipeline.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "fs/inplace/work.h"

struct search {
	struct array pipes; /* the inos of those that our output may reach */
	bool is_reader;	    /* the process at hand reads one of them */
};

typedef void visit_pipe(struct search *search, ino_t pipe, bool is_read_end);

static pid_t parent_of(pid_t pid)
{
	char path[32], line[256];
	pid_t parent = 0;

	snprintf(path, sizeof(path), "/proc/%d/status", pid);

	FILE *status = fopen(path, "re");
	while (status && fgets(line, sizeof(line), status))
		if (!strncmp(line, "PPid:", strlen("PPid:")))
			parent =
				(pid_t)strtol(line + strlen("PPid:"), NULL, 10);
	if (status)
		fclose(status);
	return parent;
}

static bool is_ancestor(pid_t pid)
{
	for (pid_t at = getppid(); at; at = parent_of(at))
		if (at == pid)
			return true;
	return false;
}

/* The mode of a link in /proc/PID/fd shows what its file is open for. */
static void visit_if_pipe(struct search *search, int dir_fd, const char *link,
			  visit_pipe *visit)
{
	static const char prefix[] = "pipe:[";
	char target[32] = "";
	struct stat status;

	if (readlinkat(dir_fd, link, target, sizeof(target) - 1) > 0 &&
	    !strncmp(target, prefix, strlen(prefix)) &&
	    !fstatat(dir_fd, link, &status, AT_SYMLINK_NOFOLLOW))
		visit(search, strtoull(target + strlen(prefix), NULL, 10),
		      status.st_mode & S_IRUSR);
}

/*
 * A shell's child has its pipes from the fork on, and moves them to descriptors
 * 0 and 1 later. That may be during the listing, so those two come again last.
 */
static void each_pipe(struct search *search, pid_t pid, visit_pipe *visit)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/fd", pid);

	DIR *dir = opendir(path);
	if (!dir)
		return;
	for (const struct dirent *entry; (entry = readdir(dir));)
		visit_if_pipe(search, dirfd(dir), entry->d_name, visit);
	visit_if_pipe(search, dirfd(dir), "0", visit);
	visit_if_pipe(search, dirfd(dir), "1", visit);
	closedir(dir);
}

static bool is_reached(const struct search *search, ino_t pipe)
{
	const ino_t *pipes = search->pipes.items;

	for (size_t i = 0; i < search->pipes.count; i++)
		if (pipes[i] == pipe)
			return true;
	return false;
}

static void note_input(struct search *search, ino_t pipe, bool is_read_end)
{
	search->is_reader |= is_read_end && is_reached(search, pipe);
}

static void note_output(struct search *search, ino_t pipe, bool is_read_end)
{
	if (!is_read_end && !is_reached(search, pipe))
		array_add(&search->pipes, &pipe, sizeof(pipe));
}

static bool is_reader(struct search *search, pid_t pid)
{
	search->is_reader = false;
	each_pipe(search, pid, note_input);
	return search->is_reader;
}

/*
 * Adds the pipes that the readers write to, and returns whether there were new
 * ones. An ancestor may have pipes to unrelated programs, so it adds none.
 */
static bool follow_readers(struct search *search)
{
	size_t known = search->pipes.count;
	DIR *all = known ? opendir("/proc") : NULL;

	if (!all)
		return false;
	for (const struct dirent *entry; (entry = readdir(all));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && is_reader(search, pid) && !is_ancestor(pid))
			each_pipe(search, pid, note_output);
	}
	closedir(all);
	return search->pipes.count > known;
}

bool callers_include(pid_t pid)
{
	struct search search = { 0 };

	if (is_ancestor(pid))
		return true;
	visit_if_pipe(&search, AT_FDCWD, "/proc/self/fd/1", note_output);
	visit_if_pipe(&search, AT_FDCWD, "/proc/self/fd/2", note_output);

	bool is_found = is_reader(&search, pid);
	while (!is_found && follow_readers(&search))
		is_found = is_reader(&search, pid);
	free(search.pipes.items);
	return is_found;
}
