/*
 * Helpers for threads. They block signals, so that the main thread gets them
 * all.
 */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>
#include <stdint.h>

/* Starts a joinable thread. `name` has at most 15 bytes. */
int thread_start(pthread_t *out, const char *name, void *(*run)(void *),
		 void *arg);

/* How many processors this process may run on; at least 1. */
unsigned thread_cpu_count(void);

/*
 * Calls `run(arg)` on up to `count` threads, the caller's among them, and
 * waits for all. Fewer may start, so `run` takes its work from a shared queue.
 */
void thread_run_many(unsigned count, void *(*run)(void *), void *arg);

/* Waits for `cond`, or until monotonic_ns() reaches `deadline_ns`. */
void thread_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex,
		       int64_t deadline_ns);

#endif
