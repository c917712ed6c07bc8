/*
 * What a thread must not hold when it waits for the disk, and whom it tells.
 *
 * A brief lock is a mutex that requests share, and that guards only memory. The
 * test build asserts that no I/O and no SQLite call happens under one.
 */
#ifndef BASE_BLOCKING_H
#define BASE_BLOCKING_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* How many this thread holds. */
extern _Thread_local unsigned brief_locks_held;

static inline void brief_lock(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	brief_locks_held++;
}

static inline void brief_unlock(pthread_mutex_t *mutex)
{
	brief_locks_held--;
	pthread_mutex_unlock(mutex);
}

void blocking_assert_allowed(void);

/* Lets a thread that serves requests have another take over while it waits. */
struct blocking_watcher {
	/* It may be called under a brief lock. */
	void (*will_block)(void *arg);
	void (*has_read)(void *arg, int64_t took_ns);
	void *arg;
};

/* Sets this thread's watcher, which is borrowed. NULL means none. */
void blocking_watch(const struct blocking_watcher *watcher);

/*
 * Call these before I/O, before waiting for another thread, and after a read.
 */
void blocking_before_io(void);
void blocking_before_wait(void);
void blocking_after_read(int64_t took_ns);

/*
 * Tells a thread that waits for the network whether its caller is still there.
 */
struct blocking_caller {
	bool (*has_left)(const struct blocking_caller *caller);
};

/* Sets this thread's caller, which is borrowed. NULL means none. */
void blocking_serve(const struct blocking_caller *caller);
bool blocking_is_abandoned(void);

#endif
