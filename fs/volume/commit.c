#include "fs/volume/commit.h"

#include <stdlib.h>

#include "base/thread.h"
#include "fs/volume/budget.h"
#include "fs/volume/encode.h"
#include "fs/volume/record.h"
#include "fs/volume/runs.h"
#include "fs/volume/space.h"

/* Five seconds are promised, and the rest is for the commit itself. */
#define TIMER_NS (2 * SECOND_NS)
#define RETRY_NS (500 * MS_NS)
#define CHECKPOINT_WAL_BYTES (4 * MIB)

/* While there is no metadata copy: between tries, and between steps of one. */
#define COPY_TRY_NS (5 * SECOND_NS)
#define COPY_STEP_NS (500 * MS_NS)

/* An epoch of this size is committed, and one of twice it takes no more. */
enum {
	EPOCH_OBJECTS = 8192,
	EPOCH_BYTES = 10 * MIB,
	EPOCH_PAGES = 256 * MIB / PAGE_BYTES,
	FREED_PAGES_MIN = 4 * MIB / PAGE_BYTES,
};

void epoch_init(struct epoch *epoch, uint64_t number)
{
	*epoch = (struct epoch){ .number = number };
	TAILQ_INIT(&epoch->changed);
	TAILQ_INIT(&epoch->copies);
	TAILQ_INIT(&epoch->runs);
	TAILQ_INIT(&epoch->moves);
	TAILQ_INIT(&epoch->queue);
}

static bool exceeds(const struct epoch *epoch, uint64_t times)
{
	return epoch->objects >= times * EPOCH_OBJECTS ||
	       epoch->bytes >= times * EPOCH_BYTES ||
	       epoch->written_pages >= times * EPOCH_PAGES;
}

static void commit_soon(struct volume *volume)
{
	if (!volume->commit_wanted)
		pthread_cond_signal(&volume->wake_committer);
	volume->commit_wanted = true;
}

static void begin(struct volume *volume, struct epoch *epoch)
{
	if (epoch->begun_ns)
		return;
	epoch->begun_ns = monotonic_ns();
	if (volume->committer_sleeps)
		pthread_cond_signal(&volume->wake_committer);
}

void commit_count(struct volume *volume, struct epoch *epoch, uint32_t bytes)
{
	begin(volume, epoch);
	epoch->objects++;
	epoch->bytes += bytes;
	if (exceeds(volume->open, 1))
		commit_soon(volume);
}

void commit_count_freed(struct volume *volume)
{
	uint64_t pages = ++volume->open->freed_pages;

	/* Space comes back only after a commit, so do not let much pile up. */
	if (pages % FREED_PAGES_MIN == 0 &&
	    pages * PAGE_BYTES >= meta_stored_bytes(&volume->counters) / 4)
		commit_soon(volume);
}

int commit_throttle(struct volume *volume)
{
	while (!volume->latched && exceeds(volume->open, 2)) {
		if (volume->commit_err || volume->stopping)
			return commit_all(volume);
		commit_soon(volume);
		pthread_cond_wait(&volume->progress, &volume->lock);
	}
	return volume->latched ? -EROFS : 0;
}

void commit_take_baton(struct volume *volume)
{
	volume->baton_waiters++;
	while (volume->baton_taken)
		pthread_cond_wait(&volume->progress, &volume->lock);
	volume->baton_waiters--;
	volume->baton_taken = true;
}

static void note_counters(struct volume *volume)
{
	volume->counters = *meta_counters(volume->meta);

	/* Packs also hold runs that the next commit will bring to life. */
	uint64_t all = volume->counters.of[COUNTER_PACK_BYTES];
	uint64_t live =
		meta_stored_bytes(&volume->counters) + volume->open->pack_bytes;
	volume->dead_bytes = all - MIN(all, live);
}

void commit_drop_baton(struct volume *volume)
{
	note_counters(volume);
	volume->baton_taken = false;
	pthread_cond_broadcast(&volume->progress);
}

/* On a host that copies on write, even an overwrite needs space. */
static int mark_durable(struct volume *volume, uint64_t commit)
{
	int err;

	do
		err = store_mark_durable(volume->store, commit);
	while (io_is_full(err) && space_release_for_meta(volume));
	return err;
}

int commit_checkpoint(struct volume *volume, enum meta_checkpoint how)
{
	if (volume->latched)
		return -EROFS;
	if (volume->frozen_views)
		return -EBUSY;

	volume_leave(volume, 0);
	uint64_t commit = meta_counters(volume->meta)->of[COUNTER_COMMIT];
	/*
	 * The WAL must not be emptied into a database that is not the store's.
	 */
	int err = tenure_check(&volume->tenure, volume->store);

	if (!err)
		err = mark_durable(volume, commit);
	if (!err)
		err = meta_checkpoint(volume->meta, how);
	uint64_t bytes = meta_database_bytes(volume->meta);
	volume_enter(volume);

	volume->database_bytes = bytes;
	volume->checkpointed_ns = monotonic_ns();
	if (!err)
		volume->wal_bytes = 0;
	return volume_latch(volume, err, "a checkpoint");
}

int commit_checkpoint_if_due(struct volume *volume)
{
	if (volume->store->read_only ||
	    meta_wal_bytes(volume->meta) < CHECKPOINT_WAL_BYTES)
		return 0;
	return commit_checkpoint(volume, CHECKPOINT_BUSY);
}

static int swap(struct volume *volume)
{
	struct epoch *closing = volume->open;
	int err = record_freeze(closing);

	if (err)
		return err;
	volume->closing = closing;
	volume->open = &volume->epochs[closing == &volume->epochs[0]];
	epoch_init(volume->open, closing->number + 1);
	volume->commit_wanted = false;
	pthread_cond_broadcast(&volume->progress);
	return 0;
}

struct next_ids {
	uint64_t ino, cookie, run;
	bool in_use;
};

/* Without the lock. The order is P2 of fs/store/packs.h. */
static int write_epoch(struct volume *volume, const struct epoch *epoch,
		       const struct next_ids *next,
		       struct touched_runs *touched)
{
	struct meta_db *db = meta_writer(volume->meta);
	struct meta_counters *counters = meta_counters(volume->meta);
	int err = packs_sync(volume->packs);

	/* No row may point at bytes that went to a file without a name. */
	if (!err)
		err = packs_check_names(volume->packs);
	if (!err)
		err = tenure_check(&volume->tenure, volume->store);
	if (!err)
		err = meta_begin(volume->meta);
	if (err)
		return err;
	counters->of[COUNTER_NEXT_INO] = next->ino;
	counters->of[COUNTER_NEXT_COOKIE] = next->cookie;
	counters->of[COUNTER_NEXT_RUN] = next->run;
	counters->of[COUNTER_IN_USE] = next->in_use;
	err = packs_record(volume->packs, db, counters);
	if (!err)
		err = record_write(db, epoch, touched);
	err = meta_commit(volume->meta, err);
	/* The files may have been replaced while they were being written. */
	if (!err)
		err = tenure_check(&volume->tenure, volume->store);
	if (!err)
		err = tenure_check_superblock(volume->store);
	if (!err)
		packs_retire(volume->packs, epoch->number);
	return err;
}

static void finish(struct volume *volume, const struct touched_runs *touched)
{
	struct epoch *epoch = volume->closing;

	cache_settle(&volume->cache, epoch);
	for (size_t i = 0; i < touched->count; i++)
		run_forget(volume, touched->ids[i]);
	volume->committed_epoch = epoch->number;
	volume->closing = NULL;
	volume->wal_bytes = meta_wal_bytes(volume->meta);
	volume->commit_bytes = budget_metadata_bytes(volume);
	note_counters(volume);
	pthread_cond_broadcast(&volume->progress);

	/* A stream of small syncs should not wake another thread for each. */
	bool is_worth_a_look =
		volume->dead_bytes >= (uint64_t)FREED_PAGES_MIN * PAGE_BYTES;
	if (is_worth_a_look || !volume->untidy)
		pthread_cond_signal(&volume->wake_reclaimer);
	volume->reclaim_wanted |= is_worth_a_look;
	volume->untidy = true;
}

static int commit_closing(struct volume *volume)
{
	struct epoch *epoch = volume->closing;
	struct touched_runs touched = { 0 };
	int err = 0;

	while (!err && epoch->unencoded_pages)
		err = encode_help(volume);
	if (err)
		return err;

	struct next_ids next = { volume->next_ino, volume->next_cookie,
				 volume->next_run, !volume->closed };
	volume_leave(volume, 0);
	err = write_epoch(volume, epoch, &next, &touched);
	if (!err) {
		cached_list_free(&epoch->copies);
		cached_list_free(&epoch->moves);
	}
	volume_enter(volume);

	if (!err)
		finish(volume, &touched);
	free(touched.ids);
	return err;
}

/* Only checkpoints remake the copy, and a trickle of writes causes few. */
static bool is_copy_due(struct volume *volume)
{
	int64_t pause_ns = meta_copy_is_being_remade(volume->meta)
				   ? COPY_STEP_NS
				   : COPY_TRY_NS;

	return !meta_copy_is_current(volume->meta) &&
	       monotonic_ns() - volume->checkpointed_ns >= pause_ns;
}

/* Needs the baton. */
static int commit_once(struct volume *volume)
{
	int err = volume->closing ? 0 : swap(volume);

	if (!err)
		err = commit_closing(volume);
	/* A checkpoint lets the WAL's blocks be used again. */
	if (io_is_full(err) && volume->closing &&
	    !commit_checkpoint(volume, CHECKPOINT_BUSY))
		err = commit_closing(volume);
	volume->commit_err = volume_latch(volume, err, "a commit");
	if (!err && is_copy_due(volume))
		commit_checkpoint(volume, CHECKPOINT_BUSY);
	else if (!err)
		commit_checkpoint_if_due(volume);
	return err;
}

static int commit_through(struct volume *volume, uint64_t number)
{
	int err = 0;

	while (!err && !volume->latched && volume->committed_epoch < number) {
		/* Whoever commits next does it for all who are waiting. */
		if (volume->baton_taken || volume->baton_waiters) {
			pthread_cond_wait(&volume->progress, &volume->lock);
			continue;
		}
		commit_take_baton(volume);
		err = commit_once(volume);
		commit_drop_baton(volume);
	}
	return volume->latched ? -EIO : err;
}

int commit_all(struct volume *volume)
{
	return commit_through(volume,
			      volume->open->number - !volume->open->begun_ns);
}

bool commit_has_changes(const struct volume *volume)
{
	return volume->open->objects ||
	       (volume->closing && volume->closing->objects);
}

int commit_force(struct volume *volume)
{
	begin(volume, volume->open);
	return commit_all(volume);
}

/* When the next commit should start; 0 if nothing calls for one. */
static int64_t due_ns(struct volume *volume)
{
	if (volume->latched)
		return 0;
	if (volume->commit_err || volume->commit_wanted)
		return 1;
	return volume->open->begun_ns ? volume->open->begun_ns + TIMER_NS : 0;
}

void *commit_thread(void *arg)
{
	struct volume *volume = arg;

	volume_enter(volume);
	while (!volume->stopping) {
		int64_t due = due_ns(volume), now = monotonic_ns();

		/* Sleep for good only once changes have stopped coming. */
		if (!due && now - volume->changed_ns < TIMER_NS)
			due = volume->changed_ns + TIMER_NS;
		volume->committer_sleeps = !due;
		if (!due)
			pthread_cond_wait(&volume->wake_committer,
					  &volume->lock);
		else if (due > now)
			thread_wait_until(&volume->wake_committer,
					  &volume->lock, due);
		else if (commit_force(volume))
			thread_wait_until(&volume->wake_committer,
					  &volume->lock, now + RETRY_NS);
	}
	volume_leave(volume, 0);
	return NULL;
}

int volume_sync(struct volume *volume)
{
	volume_enter(volume);
	int err = commit_all(volume);
	/* Only the mark that the store is in use is waiting, and can wait. */
	if (io_is_full(err) && !commit_has_changes(volume))
		err = 0;
	if (io_is_full(err))
		space_log_lack(volume);
	volume_leave(volume, 0);
	return err;
}
