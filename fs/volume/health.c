#include "fs/volume/health.h"

#include <string.h>

#include "fs/volume/state.h"

bool volume_is_latched(const struct volume *volume)
{
	return volume->health.is_latched;
}

bool volume_is_stopping(const struct volume *volume)
{
	return volume->health.stage != VOLUME_SERVING;
}

void volume_count_errors(struct volume *volume, uint64_t count)
{
	if (count)
		volume->health.errors += count;
}

bool error_is_passing(int err)
{
	return io_is_full(err) || err == -ENOMEM || err == -EBUSY ||
	       err == -EMFILE || err == -ENFILE || err == -EAGAIN;
}

int volume_latch(struct volume *volume, int err, const char *doing)
{
	assert(volume_is_locked(volume));
	if (err >= 0 || error_is_passing(err) || volume_is_latched(volume))
		return err;
	log_line(LOG_ERR,
		 "%s: %s failed (%s), so it is now read-only;"
		 " unmount it and run 'pleatfs verify --repair'",
		 volume->store->path, doing, strerror(-err));
	volume->health.is_latched = true;
	volume_count_errors(volume, 1);
	volume_note_progress(volume);
	return err;
}
