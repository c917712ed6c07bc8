#include "fs/fuse/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/blocking.h"
#include "base/checks.h"
#include "base/thread.h"
#include "base/util.h"
#include "fs/volume/bounds.h"

#define POLL_NS (150 * 1000LL)
#define TICK_NS (2 * MS_NS)
#define CROWDED_NS (20 * MS_NS)

/* After a read that took this long, the disk counts as slow for a while. */
#define SLOW_READ_NS (500 * 1000LL)
#define SLOW_DISK_NS (100 * MS_NS)

enum { LISTENERS_MAX = 16, QUIET_TICKS = 25 };

struct worker {
	pthread_t thread;
	struct worker *next;
};

struct loop {
	struct fuse_session *session;
	int end_fd;
	/* Threads that are listening, or have been woken to listen. */
	atomic_uint listeners;
	unsigned crowd_listeners; /* how many may, for several clients */
	_Atomic uint64_t requests;
	atomic_bool watchdog_sleeps;
	_Atomic pid_t last_pid;
	_Atomic int64_t crowded_until_ns, slow_disk_until_ns;
	pthread_rwlock_t gate; /* each handler holds it for reading */

	pthread_mutex_t lock;
	pthread_cond_t wake_worker, wake_watchdog;
	unsigned parked, called;
	bool ended;
	pthread_t watchdog;
	struct worker *workers;
	unsigned worker_count, workers_max;
};

static _Thread_local bool expects_lull;

static void *work(void *arg);

static int start_worker(struct loop *loop)
{
	if (loop->worker_count >= loop->workers_max)
		return -EAGAIN;

	struct worker *worker = malloc(sizeof(*worker));
	int err = worker ? thread_start(&worker->thread, "fuse", work, loop)
			 : -ENOMEM;
	if (err) {
		free(worker);
		return err;
	}
	worker->next = loop->workers;
	loop->workers = worker;
	loop->worker_count++;
	return 0;
}

/*
 * Calls or starts a thread to listen, unless one is listening already. The
 * caller holds the lock. Returns 1 if it must then signal `wake_worker`, which
 * is a system call and best made without the lock.
 */
static int call_listener(struct loop *loop)
{
	if (loop->ended || loop->listeners)
		return 0;
	loop->listeners++;
	if (loop->parked > loop->called) {
		loop->called++;
		return 1;
	}

	int err = start_worker(loop);
	if (err)
		loop->listeners--;
	return err;
}

void loop_step_aside(struct loop *loop)
{
	if (loop->listeners)
		return;
	pthread_mutex_lock(&loop->lock);
	int has_called = call_listener(loop);
	pthread_mutex_unlock(&loop->lock);
	if (has_called > 0)
		pthread_cond_signal(&loop->wake_worker);
}

static bool is_crowded(const struct loop *loop)
{
	return monotonic_ns() < loop->crowded_until_ns;
}

void loop_step_aside_if_crowded(struct loop *loop)
{
	if (is_crowded(loop))
		loop_step_aside(loop);
}

void loop_expect_lull(void)
{
	expects_lull = true;
}

/*
 * A read that the host has cached costs less than a handover, and nothing tells
 * in advance whether it has. So a lone client on a fast disk keeps its thread.
 */
static void will_block(void *arg)
{
	struct loop *loop = arg;

	if (loop->listeners)
		return;
	if (monotonic_ns() < loop->slow_disk_until_ns)
		loop_step_aside(loop);
	else
		loop_step_aside_if_crowded(loop);
}

static void has_read(void *arg, int64_t took_ns)
{
	struct loop *loop = arg;

	if (took_ns >= SLOW_READ_NS)
		loop->slow_disk_until_ns = monotonic_ns() + SLOW_DISK_NS;
}

static void end(struct loop *loop)
{
	pthread_mutex_lock(&loop->lock);
	loop->ended = true;
	eventfd_write(loop->end_fd, 1);
	pthread_cond_broadcast(&loop->wake_worker);
	pthread_cond_signal(&loop->wake_watchdog);
	pthread_mutex_unlock(&loop->lock);
}

void loop_stop(struct loop *loop)
{
	fuse_session_exit(loop->session);
	end(loop);
}

/* Stops this thread from being a listener, unless it is the only one. */
static bool stand_down(struct loop *loop)
{
	unsigned count = loop->listeners;

	while (count > 1)
		if (atomic_compare_exchange_weak(&loop->listeners, &count,
						 count - 1))
			return true;
	return false;
}

/* Makes this thread a listener, unless there are enough. */
static bool stand_up(struct loop *loop)
{
	unsigned count = loop->listeners;

	while (!count || (count < loop->crowd_listeners && is_crowded(loop)))
		if (atomic_compare_exchange_weak(&loop->listeners, &count,
						 count + 1))
			return true;
	return false;
}

enum heard {
	HEARD_QUEUED,  /* a request that was already waiting */
	HEARD_FRESH,   /* a request that came while this thread listened */
	HEARD_NOTHING, /* so this thread has stood down */
	HEARD_END,
};

static enum heard listen_for_request(struct loop *loop, struct fuse_buf *buffer)
{
	struct pollfd fds[] = { { fuse_session_fd(loop->session), POLLIN, 0 },
				{ loop->end_fd, POLLIN, 0 } };
	int64_t deadline = 0, poll_ns = expects_lull ? 0 : POLL_NS;

	expects_lull = false;
	for (;;) {
		int size = fuse_session_receive_buf(loop->session, buffer);

		if (size == 0)
			return HEARD_END;
		if (size > 0)
			return deadline ? HEARD_FRESH : HEARD_QUEUED;
		if (!deadline)
			deadline = monotonic_ns() + poll_ns;
		if (size != -EAGAIN && size != -EINTR)
			poll(NULL, 0, 100);
		else if (monotonic_ns() < deadline)
			sched_yield();
		else if (stand_down(loop))
			return HEARD_NOTHING;
		else
			poll(fds, ARRAY_COUNT(fds), -1);
	}
}

/* Requests that the kernel makes by itself, such as FORGET, name no thread. */
static void note_client(struct loop *loop, const struct fuse_in_header *header)
{
	pid_t pid = (pid_t)header->pid;

	bounds_act_for_user(header->uid != 0);
	if (pid && pid != loop->last_pid) {
		loop->last_pid = pid;
		loop->crowded_until_ns = monotonic_ns() + CROWDED_NS;
	}
}

static void note_request(struct loop *loop)
{
	loop->listeners--;
	loop->requests++;
	if (!loop->watchdog_sleeps)
		return;
	pthread_mutex_lock(&loop->lock);
	loop->watchdog_sleeps = false;
	pthread_cond_signal(&loop->wake_watchdog);
	pthread_mutex_unlock(&loop->lock);
}

/*
 * Returns true once this thread has been called to listen, or false when the
 * session has ended.
 */
static bool await_call(struct loop *loop)
{
	pthread_mutex_lock(&loop->lock);
	loop->parked++;
	while (!loop->called && !loop->ended)
		pthread_cond_wait(&loop->wake_worker, &loop->lock);
	loop->parked--;

	bool is_called = loop->called;
	loop->called -= is_called;
	pthread_mutex_unlock(&loop->lock);
	return is_called;
}

/* Returns false when the session has ended. */
static bool serve_one(struct loop *loop, struct fuse_buf *buffer)
{
	enum heard heard = listen_for_request(loop, buffer);

	if (heard == HEARD_END)
		return false;
	if (heard == HEARD_NOTHING)
		return await_call(loop);

	const struct fuse_in_header *header = buffer->mem;
	note_client(loop, header);
	note_request(loop);
	/*
	 * Requests are queuing up, and there are processors to spare. A RELEASE
	 * is quick, and the next request may need the space that it frees.
	 */
	if (heard == HEARD_QUEUED && loop->crowd_listeners > 1 &&
	    header->opcode != FUSE_RELEASE)
		loop_step_aside_if_crowded(loop);
	pthread_rwlock_rdlock(&loop->gate);
	fuse_session_process_buf(loop->session, buffer);
	pthread_rwlock_unlock(&loop->gate);
	return stand_up(loop) || await_call(loop);
}

static void *work(void *arg)
{
	struct loop *loop = arg;
	const struct blocking_watcher watcher = { will_block, has_read, loop };
	struct fuse_buf buffer = { 0 };

	blocking_watch(&watcher);
	while (serve_one(loop, &buffer))
		continue;
	blocking_watch(NULL);
	end(loop);
	free(buffer.mem);
	return NULL;
}

static void sleep_until_request(struct loop *loop, uint64_t seen)
{
	loop->watchdog_sleeps = true;
	while (loop->watchdog_sleeps && loop->requests == seen && !loop->ended)
		pthread_cond_wait(&loop->wake_watchdog, &loop->lock);
	loop->watchdog_sleeps = false;
}

/* Replaces a listener that has been in one handler for a whole tick. */
static void *watch(void *arg)
{
	struct loop *loop = arg;
	unsigned quiet_ticks = 0;

	pthread_mutex_lock(&loop->lock);
	while (!loop->ended) {
		uint64_t seen = loop->requests;

		thread_wait_until(&loop->wake_watchdog, &loop->lock,
				  monotonic_ns() + TICK_NS);
		if (loop->requests != seen)
			quiet_ticks = 0;
		else if (call_listener(loop) > 0)
			pthread_cond_signal(&loop->wake_worker);
		else if (loop->listeners && ++quiet_ticks >= QUIET_TICKS)
			sleep_until_request(loop, seen);
	}
	pthread_mutex_unlock(&loop->lock);
	return NULL;
}

/*
 * Half of the processors are left to the clients. The test build has several
 * listeners on any machine, so that they are tested everywhere.
 */
static unsigned count_crowd_listeners(void)
{
	unsigned half = MIN(thread_cpu_count() / 2, (unsigned)LISTENERS_MAX);

	return MAX(half, is_test_build() ? 3U : 1U);
}

int loop_start(struct fuse_session *session, unsigned workers_max,
	       struct loop **out)
{
	int fd = fuse_session_fd(session);

	if (fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK))
		return -errno;

	struct loop *loop = malloc(sizeof(*loop));
	if (!loop)
		return -ENOMEM;

	int end_fd = eventfd(0, EFD_CLOEXEC);
	if (end_fd < 0) {
		free(loop);
		return -errno;
	}
	*loop = (struct loop){
		.session = session,
		.end_fd = end_fd,
		.workers_max = workers_max,
		.crowd_listeners = count_crowd_listeners(),
		.gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.wake_worker = PTHREAD_COND_INITIALIZER,
		.wake_watchdog = PTHREAD_COND_INITIALIZER
	};
	*out = loop;

	pthread_mutex_lock(&loop->lock);
	int err = thread_start(&loop->watchdog, "fuse-watchdog", watch, loop);
	bool is_watched = !err;
	if (!err)
		err = call_listener(loop);
	loop->ended = err;
	pthread_mutex_unlock(&loop->lock);
	if (err && is_watched)
		pthread_join(loop->watchdog, NULL);
	if (err) {
		close(end_fd);
		free(loop);
	}
	return err;
}

void loop_pause(struct loop *loop)
{
	pthread_rwlock_wrlock(&loop->gate);
}

void loop_resume(struct loop *loop)
{
	pthread_rwlock_unlock(&loop->gate);
}

int loop_end_fd(const struct loop *loop)
{
	return loop->end_fd;
}

uint64_t loop_request_count(struct loop *loop)
{
	return loop->requests;
}

void loop_finish(struct loop *loop)
{
	/* No worker starts once the watchdog has seen the end. */
	pthread_join(loop->watchdog, NULL);
	for (struct worker *at = loop->workers, *next; at; at = next) {
		next = at->next;
		pthread_join(at->thread, NULL);
		free(at);
	}
	close(loop->end_fd);
	free(loop);
}
