#include "fs/cli/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"

#define FIRST_PATIENCE_NS (5 * SECOND_NS)
#define MORE_PATIENCE_NS (30 * SECOND_NS)

/*
 * The pipe carries a line of JSON for each value, and these two bytes, which
 * JSON never has.
 */
enum { WANTS_TIME = 1, HAS_FINISHED = 2 };

static void send_bytes(const struct probe *probe, const char *text)
{
	if (dprintf(probe->fd, "%s", text) < 0)
		_exit(EXIT_FAILURE);
}

void probe_tell(struct probe *probe, const json_t *value)
{
	char *text = json_dumps(value, JSON_COMPACT);

	if (!text)
		_exit(EXIT_FAILURE);
	send_bytes(probe, text);
	send_bytes(probe, "\n");
	free(text);
}

void probe_ask_for_time(struct probe *probe)
{
	send_bytes(probe, (char[]){ WANTS_TIME, 0 });
}

/* A child that is left behind must not hold the caller's pipes open. */
static void run_child(struct probe *probe, int fd, probe_work *work,
		      const void *arg)
{
	int null = open("/dev/null", O_RDWR);

	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	for (int standard = 0; standard <= STDERR_FILENO; standard++)
		dup2(null, standard);
	probe->fd = dup2(fd, STDERR_FILENO + 1);
	closefrom(probe->fd + 1);
	work(probe, arg);
	send_bytes(probe, (char[]){ HAS_FINISHED, 0 });
	_exit(EXIT_SUCCESS);
}

int probe_start(struct probe *out, probe_work *work, const void *arg)
{
	int fds[2];

	*out = (struct probe){ .fd = -1,
			       .deadline_ns =
				       monotonic_ns() + FIRST_PATIENCE_NS };
	if (pipe2(fds, O_CLOEXEC))
		return -errno;
	out->received = open_memstream(&out->text, &out->text_bytes);
	out->child = out->received ? fork() : -1;
	if (!out->child)
		run_child(out, fds[1], work, arg);

	int err = out->child < 0 ? -errno : 0;
	close(fds[1]);
	if (err)
		close(fds[0]);
	else
		out->fd = fds[0];
	return err;
}

/* Returns false at the end of the pipe. */
static bool receive(struct probe *probe)
{
	char bytes[16 * KIB];
	ssize_t size =
		TEMP_FAILURE_RETRY(read(probe->fd, bytes, sizeof(bytes)));

	for (ssize_t i = 0; i < size; i++)
		if (bytes[i] == WANTS_TIME)
			probe->deadline_ns = monotonic_ns() + MORE_PATIENCE_NS;
		else if (bytes[i] == HAS_FINISHED)
			probe->has_finished = true;
		else
			fputc(bytes[i], probe->received);
	return size > 0;
}

/*
 * While this waits, other probes may be held up by full pipes. So whatever has
 * arrived is read even when the deadline has passed.
 */
static void await_child(struct probe *probe)
{
	struct pollfd readable = { probe->fd, POLLIN, 0 };
	int ready;

	do {
		int64_t left_ns =
			MAX(probe->deadline_ns - monotonic_ns(), 100 * MS_NS);

		ready = TEMP_FAILURE_RETRY(
			poll(&readable, 1, (int)(left_ns / MS_NS)));
	} while (ready > 0 && receive(probe));
	close(probe->fd);
	if (!probe->has_finished)
		kill(probe->child, SIGKILL);
	waitpid(probe->child, NULL, probe->has_finished ? 0 : WNOHANG);
}

static json_t *parse_last_line(const char *text)
{
	const char *end = strrchr(text, '\n');

	if (!end)
		return NULL;

	const char *before = memrchr(text, '\n', end - text);
	const char *start = before ? before + 1 : text;
	return json_loadb(start, end - start, 0, NULL);
}

void probe_await(struct probe *probes, size_t count)
{
	for (struct probe *probe = probes; probe < probes + count; probe++) {
		if (probe->fd >= 0)
			await_child(probe);
		if (probe->received && !fclose(probe->received))
			probe->told = parse_last_line(probe->text);
		free(probe->text);
	}
}
