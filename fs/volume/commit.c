#include "fs/volume/commit.h"

#include <stdlib.h>

#include "fs/volume/audit.h"
#include "fs/volume/budget.h"
#include "fs/volume/encode.h"
#include "fs/volume/reclaimer.h"
#include "fs/volume/record.h"
#include "fs/volume/runs.h"
#include "fs/volume/space.h"

/* A change must be durable in five seconds. The commit itself has the rest. */
#define TIMER_NS (2 * SECOND_NS)
#define LONG_AGO_NS 1
#define RETRY_NS (500 * MS_NS)
#define CHECKPOINT_WAL_BYTES (4 * MIB)

/*
 * While the metadata copy is missing, checkpoints are made this often to start
 * a new one, and to continue it.
 */
#define COPY_TRY_NS (5 * SECOND_NS)
#define COPY_STEP_NS (500 * MS_NS)

/* An epoch of this size starts a commit. At twice the size, changes wait. */
enum {
	EPOCH_OBJECTS = 8192,
	EPOCH_BYTES = 10 * MIB,
	EPOCH_PAGES = 256 * MIB / PAGE_BYTES,
	FREED_PAGES_MIN = 4 * MIB / PAGE_BYTES,
};

enum committer_state {
	COMMITTER_TIMING, /* it is working, or waiting for a deadline */
	COMMITTER_ASLEEP, /* with no deadline, so a change must wake it */
	COMMITTER_CALLED, /* a commit is wanted now */
};

/* The volume's lock guards all of this. */
struct committer {
	volume_commit_watch *watch;
	void *watch_arg;
	enum committer_state state;
	pthread_cond_t wake;
	struct last_commit last;
	int64_t checkpointed_ns;
	pthread_t baton_holder; /* 0 while the baton is free */
	unsigned baton_waiters;
	unsigned frozen_views;
};

struct committer *committer_new(void)
{
	struct committer *committer = malloc(sizeof(*committer));

	if (committer)
		*committer = (struct committer){
			.wake = PTHREAD_COND_INITIALIZER,
			.checkpointed_ns = monotonic_ns(),
		};
	return committer;
}

void commit_note_opened(struct volume *volume)
{
	struct last_commit *last = &volume->committer->last;

	last->counters = *meta_counters(volume->meta);
	last->database_bytes = meta_database_bytes(volume->meta);
}

const struct last_commit *commit_last(const struct volume *volume)
{
	return &volume->committer->last;
}

bool commit_is_imminent(const struct volume *volume)
{
	return volume->epochs.closing ||
	       volume->committer->state == COMMITTER_CALLED;
}

void commit_wake_thread(struct volume *volume)
{
	volume_signal(volume, &volume->committer->wake);
}

static bool exceeds(const struct epoch *epoch, uint64_t times)
{
	return epoch->objects >= times * EPOCH_OBJECTS ||
	       epoch->bytes >= times * EPOCH_BYTES ||
	       epoch->written_pages >= times * EPOCH_PAGES;
}

static void commit_soon(struct volume *volume)
{
	if (volume->committer->state != COMMITTER_CALLED)
		commit_wake_thread(volume);
	volume->committer->state = COMMITTER_CALLED;
}

static void begin(struct volume *volume, struct epoch *epoch)
{
	if (epoch->begun_ns)
		return;
	epoch->begun_ns = monotonic_ns();
	if (volume->committer->state == COMMITTER_ASLEEP)
		commit_wake_thread(volume);
}

void commit_count(struct volume *volume, struct epoch *epoch, uint32_t bytes)
{
	begin(volume, epoch);
	epoch->objects++;
	epoch->bytes += bytes;
	if (exceeds(volume->epochs.open, 1))
		commit_soon(volume);
}

void commit_count_freed(struct volume *volume)
{
	uint64_t pages = ++volume->epochs.open->freed_pages;

	/* Space comes back only after a commit, so do not let much pile up. */
	if (pages % FREED_PAGES_MIN == 0 &&
	    pages * PAGE_BYTES >=
		    meta_stored_bytes(&commit_last(volume)->counters) / 4)
		commit_soon(volume);
}

bool commit_is_behind(const struct volume *volume)
{
	return commit_last(volume)->err || exceeds(volume->epochs.open, 2);
}

int commit_throttle(struct volume *volume)
{
	while (!volume_is_latched(volume) && exceeds(volume->epochs.open, 2)) {
		if (commit_last(volume)->err || volume_is_stopping(volume))
			return commit_all(volume);
		commit_soon(volume);
		volume_await_progress(volume, NO_DEADLINE);
	}
	return volume_is_latched(volume) ? -EROFS : 0;
}

bool commit_has_baton(const struct volume *volume)
{
	return pthread_equal(volume->committer->baton_holder, pthread_self());
}

void commit_take_baton(struct volume *volume)
{
	struct committer *committer = volume->committer;

	assert(volume_is_locked(volume) && !commit_has_baton(volume));
	committer->baton_waiters++;
	while (committer->baton_holder)
		volume_await_progress(volume, NO_DEADLINE);
	committer->baton_waiters--;
	committer->baton_holder = pthread_self();
}

static void note_counters(struct volume *volume)
{
	struct last_commit *last = &volume->committer->last;

	last->counters = *meta_counters(volume->meta);

	/* The open epoch's runs are in packs, but not yet counted as live. */
	uint64_t all = last->counters.of[COUNTER_PACK_BYTES];
	uint64_t live = meta_stored_bytes(&last->counters) +
			volume->epochs.open->pack_bytes;
	last->dead_bytes = all - MIN(all, live);
}

void commit_drop_baton(struct volume *volume)
{
	assert(volume_is_locked(volume) && commit_has_baton(volume));
	note_counters(volume);
	volume->committer->baton_holder = 0;
	volume_note_progress(volume);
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
	struct committer *committer = volume->committer;

	assert(commit_has_baton(volume));
	if (volume_is_latched(volume))
		return -EROFS;
	if (committer->frozen_views)
		return -EBUSY;

	volume_leave(volume, 0);
	uint64_t commit = meta_counters(volume->meta)->of[COUNTER_COMMIT];
	/*
	 * If the database file has been replaced, the WAL's frames must not be
	 * moved into the file that lost its name.
	 */
	int err = tenure_check(&volume->tenure, volume->store);

	if (!err)
		err = mark_durable(volume, commit);
	if (!err)
		err = meta_checkpoint(volume->meta, how);
	uint64_t bytes = meta_database_bytes(volume->meta);
	volume_enter(volume);

	committer->last.database_bytes = bytes;
	committer->checkpointed_ns = monotonic_ns();
	if (!err)
		committer->last.wal_bytes = 0;
	return volume_latch(volume, err, "a checkpoint");
}

int commit_checkpoint_if_due(struct volume *volume)
{
	if (volume->store->read_only ||
	    meta_wal_bytes(volume->meta) < CHECKPOINT_WAL_BYTES)
		return 0;
	return commit_checkpoint(volume, CHECKPOINT_BUSY);
}

int commit_freeze(struct volume *volume, struct meta_db *reader)
{
	struct committer *committer = volume->committer;
	int err;

	/* Holding the baton ensures that no checkpoint is under way. */
	commit_take_baton(volume);
	/* Views that overlap or follow closely must not starve checkpoints. */
	if (commit_checkpoint_if_due(volume) && committer->frozen_views) {
		err = -EBUSY;
	} else {
		volume_leave(volume, 0);
		err = meta_reader_freeze(reader);
		volume_enter(volume);
	}
	committer->frozen_views += !err;
	commit_drop_baton(volume);
	return err;
}

void commit_thaw(struct volume *volume)
{
	volume->committer->frozen_views--;
}

static int swap(struct volume *volume)
{
	int err = record_freeze(volume->epochs.open);

	if (err)
		return err;
	epochs_swap(&volume->epochs);
	audit_swap(volume);
	if (volume->committer->state == COMMITTER_CALLED)
		volume->committer->state = COMMITTER_TIMING;
	volume_note_progress(volume);
	return 0;
}

/* P2 of fs/store/packs.h. A change of shares appends nothing. */
static void assert_runs_are_synced(struct volume *volume,
				   const struct cached_list *runs)
{
	const struct cached *object;

	TAILQ_FOREACH (object, runs, link) {
		const struct run *run = (const struct run *)object;

		assert(run->from_pack == run->row.pack ||
		       packs_has_synced(volume->packs, &run->row));
	}
}

/* Runs without the lock. The packs are synced before the transaction. */
static int write_epoch(struct volume *volume, const struct epoch *epoch,
		       const struct next_ids *next,
		       struct touched_runs *touched)
{
	struct meta_db *db = meta_writer(volume->meta);
	struct meta_counters *counters = meta_counters(volume->meta);
	int err = packs_sync(volume->packs);

	/* No row may point into a pack that was replaced or deleted. */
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
	counters->of[COUNTER_IN_USE] = volume->health.stage != VOLUME_CLOSED;
	assert_runs_are_synced(volume, &epoch->runs);
	assert_runs_are_synced(volume, &epoch->moves);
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

/* The two epochs take run ids in turns, so the open one may hold lower ones. */
static uint64_t first_uncommitted_run(const struct volume *volume)
{
	const struct epoch *epochs[] = { volume->epochs.closing,
					 volume->epochs.open };
	uint64_t id = volume->epochs.next.run;

	for (size_t i = 0; i < ARRAY_COUNT(epochs); i++)
		if (epochs[i] && !TAILQ_EMPTY(&epochs[i]->runs))
			id = MIN(id, TAILQ_FIRST(&epochs[i]->runs)->node.major);
	return id;
}

static void tell_watcher(const struct volume *volume)
{
	const struct committer *committer = volume->committer;

	if (committer->watch)
		committer->watch(committer->watch_arg,
				 first_uncommitted_run(volume));
}

void volume_watch_commits(struct volume *volume, volume_commit_watch *watch,
			  void *arg)
{
	volume_enter(volume);
	volume->committer->watch = watch;
	volume->committer->watch_arg = arg;
	tell_watcher(volume);
	volume_leave(volume, 0);
}

static void finish(struct volume *volume, const struct touched_runs *touched)
{
	struct last_commit *last = &volume->committer->last;
	struct epoch *epoch = volume->epochs.closing;

	cache_settle(volume, epoch);
	for (size_t i = 0; i < touched->count; i++)
		run_forget(volume, touched->ids[i]);
	audit_commit(volume, &last->counters, meta_counters(volume->meta));
	volume->epochs.closing = NULL;
	last->epoch = epoch->number;
	last->wal_bytes = meta_wal_bytes(volume->meta);
	space_note_budget(volume);
	note_counters(volume);
	volume_note_progress(volume);

	/* A stream of small syncs should not wake another thread for each. */
	if (last->dead_bytes >= (uint64_t)FREED_PAGES_MIN * PAGE_BYTES)
		reclaimer_call(volume);
	reclaimer_tidy_later(volume);
	tell_watcher(volume);
}

static int commit_closing(struct volume *volume)
{
	struct epoch *epoch = volume->epochs.closing;
	struct touched_runs touched = { 0 };
	size_t deferred_pages = epoch->deferred_pages;
	uint64_t earlier_bytes = epoch->pack_bytes;
	int64_t start_ns = monotonic_ns();
	int err = 0;

	while (!err && epoch->unencoded_pages)
		err = encode_help(volume);
	if (err)
		return err;

	struct next_ids next = volume->epochs.next;
	volume_leave(volume, 0);
	err = write_epoch(volume, epoch, &next, &touched);
	if (!err) {
		cached_list_free(&epoch->copies);
		cached_list_free(&epoch->moves);
	}
	volume_enter(volume);

	if (!err) {
		dirty_note_commit(volume, deferred_pages,
				  epoch->pack_bytes - earlier_bytes,
				  monotonic_ns() - start_ns);
		finish(volume, &touched);
	}
	free(touched.ids);
	return err;
}

/*
 * Only checkpoints remake the metadata copy, and a trickle of writes causes too
 * few of them. So commits add some while the copy is missing.
 */
static bool is_copy_due(struct volume *volume)
{
	int64_t pause_ns = meta_copy_is_being_remade(volume->meta)
				   ? COPY_STEP_NS
				   : COPY_TRY_NS;

	return !meta_copy_is_current(volume->meta) &&
	       monotonic_ns() - volume->committer->checkpointed_ns >= pause_ns;
}

static int commit_once(struct volume *volume)
{
	assert(commit_has_baton(volume));

	int err = volume->epochs.closing ? 0 : swap(volume);

	if (!err)
		err = commit_closing(volume);
	/* A checkpoint lets the WAL's blocks be used again. */
	if (io_is_full(err) && volume->epochs.closing &&
	    !commit_checkpoint(volume, CHECKPOINT_BUSY))
		err = commit_closing(volume);
	volume->committer->last.err = volume_latch(volume, err, "a commit");
	if (!err && is_copy_due(volume))
		commit_checkpoint(volume, CHECKPOINT_BUSY);
	else if (!err)
		commit_checkpoint_if_due(volume);
	return err;
}

static int commit_through(struct volume *volume, uint64_t number)
{
	const struct committer *committer = volume->committer;
	int err = 0;

	while (!err && !volume_is_latched(volume) &&
	       committer->last.epoch < number) {
		/* Whoever commits next does it for all who are waiting. */
		if (committer->baton_holder || committer->baton_waiters) {
			volume_await_progress(volume, NO_DEADLINE);
			continue;
		}
		commit_take_baton(volume);
		err = commit_once(volume);
		commit_drop_baton(volume);
	}
	return volume_is_latched(volume) ? -EIO : err;
}

int commit_all(struct volume *volume)
{
	const struct epoch *open = volume->epochs.open;
	bool is_empty = !open->begun_ns;

	return commit_through(volume,
			      is_empty ? open->number - 1 : open->number);
}

bool commit_has_changes(const struct volume *volume)
{
	return volume->epochs.open->objects ||
	       (volume->epochs.closing && volume->epochs.closing->objects);
}

int commit_force(struct volume *volume)
{
	begin(volume, volume->epochs.open);
	return commit_all(volume);
}

/* When the next commit should start, or NO_DEADLINE if none is needed. */
static int64_t due_ns(struct volume *volume)
{
	if (volume_is_latched(volume))
		return NO_DEADLINE;
	if (commit_last(volume)->err ||
	    volume->committer->state == COMMITTER_CALLED)
		return LONG_AGO_NS;
	return volume->epochs.open->begun_ns
		       ? volume->epochs.open->begun_ns + TIMER_NS
		       : 0;
}

void *commit_thread(void *arg)
{
	struct volume *volume = arg;
	struct committer *committer = volume->committer;

	volume_enter(volume);
	while (!volume_is_stopping(volume)) {
		int64_t due = due_ns(volume), now = monotonic_ns();

		/* Sleep for good only once changes have stopped coming. */
		if (!due && now - space_changed_ns(volume) < TIMER_NS)
			due = space_changed_ns(volume) + TIMER_NS;
		if (committer->state != COMMITTER_CALLED)
			committer->state =
				due ? COMMITTER_TIMING : COMMITTER_ASLEEP;
		if (due == NO_DEADLINE || due > now)
			volume_wait(volume, &committer->wake, due);
		else if (commit_force(volume))
			volume_wait(volume, &committer->wake, now + RETRY_NS);
	}
	volume_leave(volume, 0);
	return NULL;
}

int volume_sync(struct volume *volume)
{
	volume_enter(volume);
	int err = commit_all(volume);
	/*
	 * If all that failed to commit is the mark that the store is in use,
	 * the caller has lost nothing.
	 */
	if (io_is_full(err) && !commit_has_changes(volume))
		err = 0;
	if (io_is_full(err))
		space_log_lack(volume);
	volume_leave(volume, 0);
	return err;
}
