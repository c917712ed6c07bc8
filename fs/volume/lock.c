/* The volume's lock, and the latch that ends all writing. */
#include <sched.h>
#include <string.h>

#include "fs/volume/state.h"

enum { PAUSE_YIELDS = 200 };

void volume_enter(struct volume *volume)
{
	if (!pthread_mutex_trylock(&volume->lock))
		return;
	volume->lock_waiters++;
	pthread_mutex_lock(&volume->lock);
	volume->lock_waiters--;
}

int64_t volume_leave_with(struct volume *volume, int64_t result)
{
	cache_evict(&volume->cache);
	pthread_mutex_unlock(&volume->lock);
	if (result == -EIO)
		volume->errors++;
	return result;
}

int volume_leave(struct volume *volume, int result)
{
	return (int)volume_leave_with(volume, result);
}

void volume_pause(struct volume *volume)
{
	volume_leave(volume, 0);
	/* A mutex is not fair: this thread would have it back at once. */
	for (int i = 0; volume->lock_waiters && i < PAUSE_YIELDS; i++)
		sched_yield();
	volume_enter(volume);
}

bool error_is_passing(int err)
{
	return io_is_full(err) || err == -ENOMEM || err == -EBUSY ||
	       err == -EMFILE || err == -ENFILE || err == -EAGAIN;
}

int volume_latch(struct volume *volume, int err, const char *doing)
{
	if (err >= 0 || error_is_passing(err) || volume->latched)
		return err;
	log_line(LOG_ERR,
		 "%s: %s failed (%s), so it is now read-only;"
		 " unmount it and run 'pleatfs verify --repair'",
		 volume->store->path, doing, strerror(-err));
	volume->latched = true;
	volume->errors++;
	pthread_cond_broadcast(&volume->progress);
	return err;
}
