/*
 * Preloaded into the daemon, this times how long each of its mutexes is held.
 * At exit it writes the process's CPU time to the file that LOCK_TIMES names,
 * and then a line for each mutex. clients.py reads that.
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"

/* Each open file has a mutex, and each address counts as one. */
enum { MUTEXES = 1 << 18, BUCKETS = 40 };

/* A hold that seems longer than this may include time off the CPU. */
#define SHORT_NS 20000

/* The mutex itself guards all but the first field. */
struct times {
	_Atomic(pthread_mutex_t *) mutex;
	void *first_caller;
	int64_t taken_ns, total_ns, longest_ns;
	uint64_t holds[BUCKETS]; /* those of under 2^i ns, and at least half */
};

static struct times table[MUTEXES];
static _Thread_local int64_t sampled_ns, sampled_cpu_ns;

/* Calls the C library's function of that name. */
#define REAL(name, ...)                                                        \
	({                                                                     \
		static _Atomic(typeof(name) *) real;                           \
		if (!real)                                                     \
			real = dlsym(RTLD_NEXT, #name);                        \
		real(__VA_ARGS__);                                             \
	})

static int64_t cpu_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * SECOND_NS + now.tv_nsec;
}

/* Reading a thread's CPU time is a system call, so it is done only at times. */
static void sample_cpu(void)
{
	if (monotonic_ns() - sampled_ns < 5 * SHORT_NS)
		return;
	sampled_cpu_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
	sampled_ns = monotonic_ns();
}

static struct times *times_of(pthread_mutex_t *mutex)
{
	for (size_t i = 0; i < MUTEXES; i++) {
		struct times *times =
			&table[((uintptr_t)mutex / 8 + i) % MUTEXES];
		pthread_mutex_t *none = NULL;

		if (times->mutex == mutex ||
		    atomic_compare_exchange_strong(&times->mutex, &none, mutex))
			return times;
	}
	fputs("lock_times: too many mutexes\n", stderr);
	abort();
}

static int begin_hold(pthread_mutex_t *mutex, void *caller, int result)
{
	struct times *times = times_of(mutex);

	if (!times->first_caller)
		times->first_caller = caller;
	times->taken_ns = monotonic_ns();
	return result;
}

static void end_hold(pthread_mutex_t *mutex)
{
	int64_t now = monotonic_ns();
	struct times *times = times_of(mutex);
	int64_t held_ns = now - times->taken_ns;

	if (held_ns > SHORT_NS) {
		int64_t ran_ns =
			cpu_ns(CLOCK_THREAD_CPUTIME_ID) - sampled_cpu_ns;

		held_ns = MIN(held_ns, ran_ns);
	}
	times->total_ns += held_ns;
	times->longest_ns = MAX(times->longest_ns, held_ns);
	times->holds[MIN(64 - __builtin_clzll(held_ns | 1), BUCKETS - 1)]++;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	sample_cpu();
	return begin_hold(mutex, __builtin_return_address(0),
			  REAL(pthread_mutex_lock, mutex));
}

int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
	sample_cpu();

	int err = REAL(pthread_mutex_trylock, mutex);
	return err ? err : begin_hold(mutex, __builtin_return_address(0), 0);
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	end_hold(mutex);
	return REAL(pthread_mutex_unlock, mutex);
}

int pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
	end_hold(mutex);
	return begin_hold(mutex, NULL, REAL(pthread_cond_wait, cond, mutex));
}

int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
			   clockid_t clock, const struct timespec *deadline)
{
	end_hold(mutex);
	return begin_hold(
		mutex, NULL,
		REAL(pthread_cond_clockwait, cond, mutex, clock, deadline));
}

__attribute__((destructor)) static void report(void)
{
	const char *path = getenv("LOCK_TIMES");
	FILE *out = path ? fopen(path, "w") : NULL;

	if (!out)
		return;
	fprintf(out, "%" PRId64 "\n", cpu_ns(CLOCK_PROCESS_CPUTIME_ID));
	for (const struct times *at = table; at < table + MUTEXES; at++) {
		Dl_info object;

		if (!at->first_caller || !dladdr(at->first_caller, &object))
			continue;
		fprintf(out, "%s\t%#tx\t%" PRId64 "\t%" PRId64,
			object.dli_fname,
			(char *)at->first_caller - 1 - (char *)object.dli_fbase,
			at->total_ns, at->longest_ns);
		for (size_t i = 0; i < BUCKETS; i++)
			fprintf(out, "\t%" PRIu64, at->holds[i]);
		fputc('\n', out);
	}
	fclose(out);
}
