/*
 * Tells which processes only wait for this command: those that started it, such
 * as a shell or sudo, and the rest of its pipeline.
 */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "fs/inplace/work.h"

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

/* Returns the inode number of the pipe on a descriptor, or 0 if it is none. */
static ino_t pipe_on(pid_t pid, int fd)
{
	static const char prefix[] = "pipe:[";
	char path[48], target[32] = "";

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
	if (readlink(path, target, sizeof(target) - 1) < 0 ||
	    strncmp(target, prefix, strlen(prefix)) != 0)
		return 0;
	return strtoull(target + strlen(prefix), NULL, 10);
}

static bool has_pipe(const struct array *pipes, ino_t pipe)
{
	const ino_t *known = pipes->items;

	for (size_t i = 0; i < pipes->count; i++)
		if (known[i] == pipe)
			return true;
	return false;
}

/* Other descriptors may be inherited, and lead to unrelated programs. */
static void add_outputs(struct array *pipes, pid_t pid)
{
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
		ino_t pipe = pipe_on(pid, fd);

		if (pipe && !has_pipe(pipes, pipe))
			array_add(pipes, &pipe, sizeof(pipe));
	}
}

/* Adds the outputs of the pipes' readers. Returns whether any was new. */
static bool follow_readers(struct array *pipes)
{
	size_t known = pipes->count;
	DIR *all = known ? opendir("/proc") : NULL;

	if (!all)
		return false;
	for (const struct dirent *entry; (entry = readdir(all));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && has_pipe(pipes, pipe_on(pid, STDIN_FILENO)))
			add_outputs(pipes, pid);
	}
	closedir(all);
	return pipes->count > known;
}

static bool is_downstream(pid_t pid)
{
	struct array pipes = { 0 };

	add_outputs(&pipes, getpid());
	while (follow_readers(&pipes))
		continue;

	bool is_found = has_pipe(&pipes, pipe_on(pid, STDIN_FILENO));
	free(pipes.items);
	return is_found;
}

static bool feeds_us(pid_t pid)
{
	ino_t input = pipe_on(getpid(), STDIN_FILENO);

	return input && input == pipe_on(pid, STDOUT_FILENO);
}

bool callers_include(pid_t pid)
{
	return is_ancestor(pid) || feeds_us(pid) || is_downstream(pid);
}
