#include "fs/cli/remote.h"

#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

#include "fs/cli/progress.h"

#define PAUSE_MIN_NS (MS_NS / 5)
#define PAUSE_MAX_NS (50 * MS_NS)

enum { STEPS_MAX = 32 };

struct remote {
	int fd;
	int64_t started_ns;
	struct channel_poll poll;
	struct job_progress progress;
	/*
	 * Each step's name gets its own slot, because the thread that draws the
	 * bar may still be reading the previous one.
	 */
	char steps[STEPS_MAX][sizeof(((struct channel_poll *)0)->step)];
};

int remote_hello(int fd, struct channel_hello *out)
{
	struct statfs host;

	*out = (struct channel_hello){ 0 };
	if (fstatfs(fd, &host))
		return -errno;
	if (host.f_type != FUSE_SUPER_MAGIC)
		return -ENOTTY;
	if (ioctl(fd, CHANNEL_HELLO, out) || out->magic != CHANNEL_MAGIC)
		return -ENOTTY;
	return 0;
}

/*
 * The pause grows with the time that the job has taken, so a short job ends
 * promptly and a long one is polled seldom.
 */
static void pause_a_little(const struct remote *remote)
{
	int64_t ns = (monotonic_ns() - remote->started_ns) / 16;

	ns = MIN(MAX(ns, PAUSE_MIN_NS), PAUSE_MAX_NS);
	nanosleep(&(struct timespec){ .tv_nsec = ns }, NULL);
}

static int lost_daemon(int err, struct why *why)
{
	return why_set(why, err, "the mount's daemon stopped answering: %s",
		       strerror(-err));
}

static int start_job(struct remote *remote, const char *job,
		     const json_t *request, struct why *why)
{
	for (;; pause_a_little(remote)) {
		struct channel_start start = { 0 };

		snprintf(start.job, sizeof(start.job), "%s", job);
		if (json_dumpb(request, start.text, sizeof(start.text),
			       JSON_COMPACT) >= sizeof(start.text))
			return why_set(why, -E2BIG,
				       "the arguments are too long; together"
				       " they may have at most %d bytes",
				       CHANNEL_TEXT_BYTES);
		if (ioctl(remote->fd, CHANNEL_START, &start))
			return lost_daemon(-errno, why);
		if (!start.err)
			return 0;
		if (start.err != -EAGAIN || remote->progress.stop)
			return why_set(why, start.err, "%.*s",
				       CHANNEL_TEXT_BYTES, start.text);
	}
}

static void mirror_progress(struct remote *remote)
{
	struct channel_poll *poll = &remote->poll;

	remote->progress.done_bytes = poll->done_bytes;
	remote->progress.total_bytes = poll->total_bytes;
	poll->step[sizeof(poll->step) - 1] = '\0';
	for (size_t i = 0; poll->step[0] && i < STEPS_MAX; i++) {
		if (!remote->steps[i][0])
			memcpy(remote->steps[i], poll->step,
			       sizeof(poll->step));
		if (!strcmp(remote->steps[i], poll->step)) {
			remote->progress.step = remote->steps[i];
			break;
		}
	}
}

static int poll_job(struct remote *remote)
{
	remote->poll.stop = remote->progress.stop;
	if (ioctl(remote->fd, CHANNEL_POLL, &remote->poll))
		return -errno;
	return remote->poll.text_bytes > CHANNEL_TEXT_BYTES ? -EPROTO : 0;
}

/*
 * Gives the JSON parser the text of the last poll, and polls again when that is
 * used up.
 */
static size_t read_answer(void *buffer, size_t capacity, void *arg)
{
	struct remote *remote = arg;
	struct channel_poll *poll = &remote->poll;

	if (!poll->text_bytes && poll->cursor < poll->answer_bytes &&
	    poll_job(remote))
		return (size_t)-1;

	size_t size = MIN(capacity, poll->text_bytes);
	memcpy(buffer, poll->text, size);
	poll->text_bytes -= size;
	poll->cursor += size;
	memmove(poll->text, poll->text + size, poll->text_bytes);
	return size;
}

static int await_result(struct remote *remote, json_t **out, struct why *why)
{
	const struct channel_poll *poll = &remote->poll;
	int err;

	while (!(err = poll_job(remote)) && !poll->finished) {
		mirror_progress(remote);
		pause_a_little(remote);
	}
	if (err)
		return lost_daemon(err, why);
	if (poll->err)
		return why_set(why, poll->err, "%.*s", (int)poll->text_bytes,
			       poll->text);
	*out = json_load_callback(read_answer, remote, 0, NULL);
	return *out ? 0 : lost_daemon(-EPROTO, why);
}

int remote_run_until(int fd, const char *job, const json_t *request,
		     const char *step, struct job_progress *watched,
		     struct why *why)
{
	struct remote remote = { .fd = fd, .started_ns = monotonic_ns() };
	const struct channel_poll *poll = &remote.poll;
	int err = start_job(&remote, job, request, why);

	if (err)
		return err;
	job_begin_step(watched, "waiting for the mount", 0);
	while (!(err = poll_job(&remote)) && !poll->finished) {
		if (watched->stop)
			return -EINTR;
		if (!strncmp(poll->step, step, sizeof(poll->step)))
			return 0;
		watched->total_bytes = poll->total_bytes;
		watched->done_bytes = poll->done_bytes;
		pause_a_little(&remote);
	}
	if (err || !poll->err)
		return lost_daemon(err ? err : -ESHUTDOWN, why);
	return why_set(why, poll->err, "%.*s", (int)poll->text_bytes,
		       poll->text);
}

int remote_run(int fd, const char *job, const json_t *request,
	       json_t **result_out, struct why *why)
{
	struct remote remote = { .fd = fd, .started_ns = monotonic_ns() };
	struct progress *progress = progress_start(&remote.progress);
	int err = start_job(&remote, job, request, why);

	if (!err)
		err = await_result(&remote, result_out, why);
	progress_end(progress);
	return err;
}
