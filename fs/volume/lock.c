#include "fs/volume/lock.h"

#include <sched.h>

#include "base/blocking.h"
#include "base/thread.h"
#include "fs/volume/state.h"

enum { PAUSE_YIELDS = 200 };

bool volume_is_locked(const struct volume *volume)
{
	return pthread_equal(atomic_load_explicit(&volume->lock.holder,
						  memory_order_relaxed),
			     pthread_self());
}

static void begin_turn(struct volume *volume)
{
	atomic_store_explicit(&volume->lock.holder, pthread_self(),
			      memory_order_relaxed);
	volume->cache.turn++;
	brief_locks_held++;
}

static void wake(struct volume *volume, struct wakeups wakeups)
{
	if (wakeups.has_progress)
		pthread_cond_broadcast(&volume->lock.progress);
	if (wakeups.signalled)
		pthread_cond_signal(wakeups.signalled);
}

/* Returns the wakeups that are owed. */
static struct wakeups end_turn(struct volume *volume)
{
	struct wakeups wakeups = volume->lock.wakeups;

	volume->lock.wakeups = (struct wakeups){ 0 };
	assert(volume_is_locked(volume));
	brief_locks_held--;
	atomic_store_explicit(&volume->lock.holder, 0, memory_order_relaxed);
	return wakeups;
}

void volume_enter(struct volume *volume)
{
	struct volume_lock *lock = &volume->lock;

	assert(!volume_is_locked(volume));
	if (pthread_mutex_trylock(&lock->mutex)) {
		lock->waiters++;
		pthread_mutex_lock(&lock->mutex);
		lock->waiters--;
	}
	begin_turn(volume);
}

int64_t volume_leave_with(struct volume *volume, int64_t result)
{
	assert(result != MISSED);

	struct wakeups wakeups = end_turn(volume);
	cache_evict(&volume->cache);
	pthread_mutex_unlock(&volume->lock.mutex);
	wake(volume, wakeups);
	volume_count_errors(volume, result == -EIO);
	return result;
}

int volume_leave(struct volume *volume, int result)
{
	return (int)volume_leave_with(volume, result);
}

void volume_pause(struct volume *volume)
{
	volume_leave(volume, 0);
	/*
	 * A mutex is not fair, so without this we would have it back at once.
	 */
	for (int i = 0; volume->lock.waiters && i < PAUSE_YIELDS; i++)
		sched_yield();
	volume_enter(volume);
}

void volume_wait(struct volume *volume, pthread_cond_t *cond,
		 int64_t deadline_ns)
{
	blocking_before_wait();
	wake(volume, end_turn(volume));
	if (deadline_ns == NO_DEADLINE)
		pthread_cond_wait(cond, &volume->lock.mutex);
	else
		thread_wait_until(cond, &volume->lock.mutex, deadline_ns);
	begin_turn(volume);
}

void volume_await_progress(struct volume *volume, int64_t deadline_ns)
{
	volume_wait(volume, &volume->lock.progress, deadline_ns);
}

void volume_note_progress(struct volume *volume)
{
	assert(volume_is_locked(volume));
	volume->lock.wakeups.has_progress = true;
}

void volume_signal(struct volume *volume, pthread_cond_t *cond)
{
	struct wakeups *wakeups = &volume->lock.wakeups;

	assert(volume_is_locked(volume));
	if (wakeups->signalled && wakeups->signalled != cond)
		pthread_cond_signal(wakeups->signalled);
	wakeups->signalled = cond;
}
