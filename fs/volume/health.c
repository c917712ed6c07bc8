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

struct health_log *volume_health_log(struct volume *volume)
{
	return volume->health.log;
}

void volume_count_findings(struct volume *volume, uint64_t count)
{
	if (count)
		volume->health.errors += count;
}

void volume_note_error(struct volume *volume, enum health_kind kind,
		       uint64_t ino, int err)
{
	volume_count_findings(volume, 1);
	health_log_note(volume->health.log, kind, ino, -err);
}

void volume_count_errors(struct volume *volume, uint64_t count)
{
	volume_count_findings(volume, count);
	/* What fails after a latch is a consequence of that. */
	if (count && !volume_is_latched(volume))
		health_log_note(volume->health.log, HEALTH_STORE, 0, 0);
}

static void note_unsaved(struct volume *volume, const struct epoch *epoch,
			 bool directories)
{
	const struct cached *object;

	if (!epoch)
		return;
	TAILQ_FOREACH (object, &epoch->changed, link) {
		if (object->kind != CACHED_INODE)
			continue;

		const struct meta_inode *row =
			&((const struct inode *)object)->row;
		if (row->nlink && S_ISDIR(row->mode) == directories)
			health_log_note(volume->health.log, HEALTH_UNSAVED,
					row->ino, 0);
	}
}

void volume_note_failure(struct volume *volume, int err)
{
	assert(volume_is_locked(volume));
	volume_note_error(volume, HEALTH_FAILED, 0, err);
	/* Files come first, in case the record has no room for all. */
	for (int directories = 0; directories <= 1; directories++) {
		note_unsaved(volume, volume->epochs.closing, directories);
		note_unsaved(volume, volume->epochs.open, directories);
	}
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
	volume_note_failure(volume, err);
	volume_note_progress(volume);
	return err;
}
