#include "base/thread.h"

#include <sched.h>
#include <signal.h>

#include "base/util.h"

enum { MANY_MAX = 256 };

int thread_start(pthread_t *out, const char *name, void *(*run)(void *),
		 void *arg)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int err = pthread_create(out, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!err)
		pthread_setname_np(*out, name);
	return -err;
}

unsigned thread_cpu_count(void)
{
	cpu_set_t set;

	return sched_getaffinity(0, sizeof(set), &set) ? 1 : CPU_COUNT(&set);
}

void thread_run_many(unsigned count, void *(*run)(void *), void *arg)
{
	pthread_t threads[MANY_MAX];
	unsigned started = 0;

	while (started + 1 < MIN(count, MANY_MAX) &&
	       !thread_start(&threads[started], "worker", run, arg))
		started++;
	run(arg);
	while (started)
		pthread_join(threads[--started], NULL);
}

void thread_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex,
		       int64_t deadline_ns)
{
	struct timespec deadline = { deadline_ns / SECOND_NS,
				     deadline_ns % SECOND_NS };

	pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &deadline);
}
