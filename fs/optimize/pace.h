/*
 * Makes the background optimizer give way to programs that use the mount.
 *
 * Idle priority alone is not enough for that. It counts only among threads of
 * one scheduling group, most I/O schedulers ignore it, and the optimizer's
 * changes to the metadata run at normal priority. So after each step during
 * which a request arrived, the optimizer rests until the mount is quiet, or for
 * many times as long as the step took.
 *
 * Threads: the optimizer's own, but any may call pace_stop().
 */
#ifndef FS_OPTIMIZE_PACE_H
#define FS_OPTIMIZE_PACE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct pace {
	/* Returns a number that changes with every request to the mount. */
	uint64_t (*count_requests)(void *arg);
	void *arg;

	atomic_bool stop;
	pthread_mutex_t lock;
	pthread_cond_t wake; /* signalled by a stop */
	uint64_t requests;   /* when the step began */
	int64_t begun_ns;
};

void pace_init(struct pace *pace, uint64_t (*count_requests)(void *arg),
	       void *arg);
void pace_begin_step(struct pace *pace);

/* Ends a step, rests if need be, and begins the next. -EINTR once stopped. */
int pace_step(struct pace *pace);

void pace_stop(struct pace *pace);

#endif
