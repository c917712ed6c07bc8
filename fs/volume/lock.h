/* The volume's lock, and the ways to wait while holding it. */
#ifndef FS_VOLUME_LOCK_H
#define FS_VOLUME_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct volume;

/* Waking a thread is a system call, so it waits until the lock is dropped. */
struct wakeups {
	bool has_progress;
	pthread_cond_t *signalled;
};

struct volume_lock {
	pthread_mutex_t mutex;
	pthread_cond_t progress;
	atomic_uint waiters;
	_Atomic pthread_t holder; /* 0 while the lock is free */
	struct wakeups wakeups;
};

#define VOLUME_LOCK_INIT                                                       \
	{                                                                      \
		.mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,                \
		.progress = PTHREAD_COND_INITIALIZER                           \
	}

void volume_enter(struct volume *volume);

/*
 * These two evict what the cache has no room for, and drop the lock. They
 * return `result`, and count it as an error of the volume if it is -EIO.
 */
int volume_leave(struct volume *volume, int result);
int64_t volume_leave_with(struct volume *volume, int64_t result);

/* Whether this thread holds the lock. It is meant for assertions. */
bool volume_is_locked(const struct volume *volume);

/* Lets other threads have the lock between two steps of long work. */
void volume_pause(struct volume *volume);

enum { NO_DEADLINE = 0 };

/* Drops the lock until `cond` is signalled or the deadline has passed. */
void volume_wait(struct volume *volume, pthread_cond_t *cond,
		 int64_t deadline_ns);

/* Wakes one thread that waits for `cond`. */
void volume_signal(struct volume *volume, pthread_cond_t *cond);

/* These wait for, and announce, that an encoder, a commit or reclaim has got
 * further. */
void volume_await_progress(struct volume *volume, int64_t deadline_ns);
void volume_note_progress(struct volume *volume);

#endif
