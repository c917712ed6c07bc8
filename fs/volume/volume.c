/* A volume's life: making, opening, recovering and closing it. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/thread.h"
#include "fs/store/lock.h"
#include "fs/volume/backing.h"
#include "fs/volume/cap.h"
#include "fs/volume/clock.h"
#include "fs/volume/commit.h"
#include "fs/volume/encode.h"
#include "fs/volume/inodes.h"
#include "fs/volume/kept.h"
#include "fs/volume/readers.h"
#include "fs/volume/reclaim.h"
#include "fs/volume/reclaimer.h"
#include "fs/volume/space.h"
#include "fs/volume/trim.h"

/*
 * After a crash, new ids skip this many. That is more than the lost epochs can
 * have handed out, so no id is ever used twice.
 */
enum { CRASH_ID_GAP = 1 << 17 };

/* The next mount can return what closing has no time for. */
#define CLOSING_RECLAIM_NS (5 * SECOND_NS)

static int create_files(struct store *store)
{
	struct meta_options options = { .dir_fd = store->dir_fd,
					.identity = store->label.identity };
	struct meta_inode root = { .ino = ROOT_INO,
				   .mode = S_IFDIR | 0755,
				   .nlink = 2,
				   .uid = geteuid(),
				   .gid = getegid(),
				   .parent = ROOT_INO };
	int err = reserve_make(store->dir_fd);

	clock_gettime(CLOCK_REALTIME_COARSE, &root.ctime);
	root.atime = root.mtime = root.ctime;
	if (!err)
		err = meta_create(&options, &root);
	if (!err)
		err = store_write_superblock(store);
	/*
	 * Earlier releases could not clear this file from an unfinished store,
	 * so it comes last. A mount makes it if it is missing.
	 */
	if (!err)
		health_file_prepare(store->dir_fd, NULL);
	return err;
}

int volume_create(const char *path, uint64_t features, struct why *why)
{
	struct store *store;
	int err = store_create(path, &store, why);

	if (err)
		return err;
	store->label.identity.incompatible = features;
	err = create_files(store);
	if (err) {
		store_unmake(store);
		why_set(why, err, "cannot make a store in %s: %s%s", path,
			strerror(-err),
			io_is_full(err) ? "; it needs 25 MiB" : "");
	}
	store_close(store);
	return err;
}

static void free_parts(struct volume *volume)
{
	health_log_free(volume->health.log);
	free(volume->committer);
	free(volume->encoders);
	space_free(volume->space);
	caps_free(volume->caps);
	kept_free(volume->kept);
	quota_free(volume->quota);
	backing_free(volume->backing);
	reclaim_free(volume->reclaim);
	free(volume->reclaimer);
}

/* A command that only reads still records the errors that it meets. */
static bool may_record(const struct store *store, const struct codec *codec)
{
	return !store->read_only ||
	       !(codec_serves_mount(codec) || store->pack_source);
}

static struct volume *allocate(struct store *store, struct codec *codec)
{
	struct volume *volume = malloc(sizeof(*volume));

	if (!volume)
		return NULL;
	*volume = (struct volume){
		.store = store,
		.codec = codec,
		.tenure = { -1, -1 },
		.lock = VOLUME_LOCK_INIT,
		.clock_fd = -1,
		.committer = committer_new(),
		.encoders = encoders_new(),
		.space = space_new(),
		.caps = caps_new(),
		.kept = kept_new(),
		.quota = quota_new(store->dir_fd),
		.backing = backing_new(),
		.reclaim = reclaim_new(),
		.reclaimer = reclaimer_new(volume),
	};
	if (volume->space)
		volume->health.log =
			health_log_new(store->dir_fd, may_record(store, codec),
				       space_pack_room(volume));
	if (!volume->committer || !volume->encoders || !volume->health.log ||
	    !volume->caps || !volume->kept || !volume->quota ||
	    !volume->backing || !volume->reclaim || !volume->reclaimer) {
		free_parts(volume);
		free(volume);
		return NULL;
	}
	TAILQ_INIT(&volume->cache.clean);
	epochs_init(&volume->epochs);
	pack_files_init_for(&volume->pack_files, store);
	return volume;
}

static void discard_epoch(struct volume *volume, struct epoch *epoch)
{
	if (!epoch)
		return;
	dirty_discard(volume, epoch);
	cached_list_free(&epoch->copies);
	cached_list_free(&epoch->moves);
	cache_settle(volume, epoch);
}

static void stop_threads(struct volume *volume)
{
	volume_enter(volume);
	volume->health.stage = VOLUME_STOPPING;
	volume_note_progress(volume);
	encode_wake_threads(volume);
	commit_wake_thread(volume);
	reclaimer_wake_thread(volume);
	volume_leave(volume, 0);
	while (volume->thread_count)
		pthread_join(volume->threads[--volume->thread_count], NULL);
}

static void destroy(struct volume *volume)
{
	stop_threads(volume);
	health_log_save(volume->health.log);
	volume_enter(volume);
	discard_epoch(volume, volume->epochs.closing);
	discard_epoch(volume, volume->epochs.open);
	inodes_drop_holds(volume);
	cache_clear(&volume->cache);
	dirty_free_spares(volume);
	volume_leave(volume, 0);
	fetcher_close(volume->fetcher);
	pack_files_destroy(&volume->pack_files);
	packs_close(volume->packs);
	readers_close(volume->readers);
	meta_close(volume->meta);
	tenure_end(&volume->tenure);
	if (volume->clock_fd >= 0)
		close(volume->clock_fd);
	free_parts(volume);
	codec_close(volume->codec);
	if (volume->owns_store)
		store_close(volume->store);
	free(volume);
}

static int open_meta(struct volume *volume, struct why *why)
{
	struct store *store = volume->store;
	struct meta_options options = {
		.dir_fd = store->dir_fd,
		.identity = store->label.identity,
		.read_only = store->read_only,
		.quota = volume->quota,
		.can_spare = space_can_spare,
		.room = { store->read_only ? NULL : space_release_for_meta,
			  volume },
		.copy_may_grow = space_lets_copy_grow,
	};
	int err = meta_open(&options, &volume->meta);

	if (err == -EUCLEAN)
		return store_needs_repair(
			store->path,
			meta_has_lost_commits(&options)
				? "its WAL is damaged, and synced commits are "
				  "lost"
				: "its database is damaged or missing",
			why);
	if (err)
		return err;
	commit_note_opened(volume);
	volume->policies.stored =
		policy_from_counters(meta_counters(volume->meta));
	volume->policies.base =
		policy_over(&volume->policies.mount, &volume->policies.stored);
	if (commit_last(volume)->counters.of[COUNTER_COMMIT] <
	    store->label.commit)
		return store_needs_repair(store->path,
					  "its database has lost commits", why);
	if (!store->read_only)
		err = tenure_begin(&volume->tenure, store);
	return err ? err : readers_open(volume->meta, &volume->readers);
}

static int open_packs(struct volume *volume, struct why *why)
{
	const struct store *store = volume->store;
	uint64_t next_id = commit_last(volume)->counters.of[COUNTER_NEXT_PACK];
	int err = 0;

	if (!store->read_only && store->packs_fd < 0)
		return store_needs_repair(store->path, "its packs are missing",
					  why);
	if (!store->read_only)
		err = packs_recover(
			store->packs_fd, meta_writer(volume->meta),
			commit_last(volume)->counters.of[COUNTER_OPEN_PACK],
			&next_id);
	if (!err)
		err = packs_open(store->packs_fd, next_id, &volume->packs);
	if (!err)
		packs_set_bounds(volume->packs,
				 &(struct pack_bounds){ volume->quota,
							space_can_spare,
							volume });
	return err ? err
		   : fetcher_open(&volume->pack_files, volume->codec,
				  &volume->fetcher);
}

static int start_thread(struct volume *volume, const char *name,
			void *(*run)(void *))
{
	int err = thread_start(&volume->threads[volume->thread_count], name,
			       run, volume);

	volume->thread_count += !err;
	return err;
}

/*
 * After a failed sync the host may show frames of the WAL that are not on its
 * disk, and a commit appended to those would not survive a power cut.
 */
static int retire_old_wal(struct volume *volume)
{
	if (!meta_wal_bytes(volume->meta))
		return 0;
	commit_take_baton(volume);
	int err = commit_checkpoint(volume, CHECKPOINT_BUSY);
	commit_drop_baton(volume);
	return error_is_passing(err) ? 0 : err;
}

static int start_writing(struct volume *volume)
{
	const uint64_t *counters = commit_last(volume)->counters.of;
	uint64_t gap = counters[COUNTER_IN_USE] ? CRASH_ID_GAP : 0;
	int err = space_open_reserve(volume);

	if (err)
		return err;
	volume->clock_fd = clock_open();
	if (volume->clock_fd < 0)
		return volume->clock_fd;
	volume->epochs.next = (struct next_ids){
		.ino = counters[COUNTER_NEXT_INO] + gap,
		.cookie = counters[COUNTER_NEXT_COOKIE] + gap,
		.run = counters[COUNTER_NEXT_RUN] + gap,
	};
	volume->reclaim->waste.solid_pages_at_open =
		counters[COUNTER_PAGES + CODEC_ZSTD];

	volume_enter(volume);
	err = retire_old_wal(volume);
	/* This commit marks the store as in use. On a full disk it can wait. */
	err = volume_leave(volume, err ? err : commit_force(volume));
	/*
	 * The superblock names that commit, so that the loss of the WAL is
	 * noticed even before the first checkpoint.
	 */
	if (!err)
		err = store_mark_durable(volume->store,
					 counters[COUNTER_COMMIT]);
	if (error_is_passing(err))
		err = 0;
	if (!err)
		err = start_thread(volume, "commit", commit_thread);
	if (!err)
		err = start_thread(volume, "reclaim", reclaimer_thread);
	for (unsigned i = 0; !err && i < encode_thread_count(volume); i++)
		err = start_thread(volume, "encode", encode_thread);
	return err;
}

/* Moves the holds, and what else outlasts a reopening. Nothing may use them. */
static void hand_over(struct volume *from, struct volume *to)
{
	to->cache.holds = from->cache.holds;
	to->cache.deletions = from->cache.deletions;
	to->policies.mount = from->policies.mount;
	to->health.errors = from->health.errors;
	to->codec = from->codec;
	to->owns_store = from->owns_store;
	from->cache.holds = from->cache.deletions = (struct tree){ 0 };
	from->codec = NULL;
	from->owns_store = false;
}

/*
 * Takes over `codec`, and closes it on failure. If the volume is to take the
 * place of `old`, the codec is that one's, and a failure leaves it there.
 */
static int attach(struct store *store, struct codec *codec,
		  const struct bounds *bounds, struct volume *old,
		  struct volume **out, struct why *why)
{
	struct volume *volume = allocate(store, codec);
	struct why cause = { "" };

	if (volume && old)
		hand_over(old, volume);

	int err = volume ? open_meta(volume, &cause) : -ENOMEM;
	codec_allow_features(codec, store->label.identity.incompatible);
	if (!err)
		err = open_packs(volume, &cause);
	if (!err)
		err = cap_begin(volume, bounds);
	if (!err && !store->read_only)
		err = start_writing(volume);
	if (!err) {
		*out = volume;
		return 0;
	}

	if (volume && old) {
		stop_threads(volume);
		hand_over(volume, old);
	}
	if (volume)
		destroy(volume);
	else if (!old)
		codec_close(codec);
	if (cause.text[0])
		why_set(why, err, "%s", cause.text);
	else if (err == -EUCLEAN)
		store_needs_repair(store->path, "its database is damaged", why);
	else if (err == -EIO)
		why_set(why, err,
			"cannot open %s: input/output error; try again, and if"
			" it still fails, run 'pleatfs verify' on it",
			store->path);
	else
		why_set(why, err, "cannot open %s: %s", store->path,
			strerror(-err));
	return err;
}

int volume_attach(struct store *store, const struct codec_options *options,
		  struct volume **out, struct why *why)
{
	struct codec *codec;
	int err = codec_open(options, &codec, why);

	return err ? err
		   : attach(store, codec, &(struct bounds){ 0 }, NULL, out,
			    why);
}

int volume_open(const char *path, const struct volume_options *options,
		struct volume **out, struct why *why)
{
	struct codec *codec;
	struct store *store;
	/* First, so that a missing GPU leaves the store untouched. */
	int err = codec_open(&options->codec, &codec, why);

	if (err)
		return err;
	err = store_open(path, &options->store, &store, why);
	if (err) {
		codec_close(codec);
		return err;
	}
	err = attach(store, codec, &options->bounds, NULL, out, why);
	if (err)
		store_close(store);
	else
		(*out)->owns_store = true;
	return err;
}

/* Everything is durable by now, so only a latch counts as a failure. */
static void tidy(struct volume *volume)
{
	int64_t deadline = monotonic_ns() + CLOSING_RECLAIM_NS;

	while (reclaim_step(volume, RECLAIM_IDLE) > 0 &&
	       (trim_is_sweeping(volume) || monotonic_ns() < deadline))
		continue;
	if (volume_seal_packs(volume) || packs_trim(volume->packs))
		return;

	volume_enter(volume);
	volume->health.stage = VOLUME_CLOSED;
	if (!commit_force(volume)) {
		commit_take_baton(volume);
		commit_checkpoint(volume, CHECKPOINT_TIDY);
		commit_drop_baton(volume);
		space_adjust_reserve(volume, 0);
	}
	volume_leave(volume, 0);
}

int volume_close(struct volume *volume)
{
	int err = 0;

	if (!volume->store->read_only) {
		if (volume->owns_store)
			lock_announce_closing(volume->store);
		err = volume_sync(volume);
		stop_threads(volume);
		inodes_drop_holds(volume);
		backing_empty(volume->backing);
		/* Reclaim may make the room that the commit lacked. */
		if (error_is_passing(err)) {
			reclaim_step(volume, RECLAIM_BUSY);
			err = volume_sync(volume);
		}
		if (!err)
			tidy(volume);
		if (volume_is_latched(volume)) {
			err = -EIO;
		} else if (err) {
			volume_enter(volume);
			volume_note_failure(volume, err);
			volume_leave(volume, 0);
		}
	}
	destroy(volume);
	return err;
}

static int replace(struct volume **volume, struct why *why)
{
	struct volume *old = *volume;
	struct bounds bounds = volume_get_bounds(old);
	int err = attach(old->store, old->codec, &bounds, old, volume, why);

	if (err)
		return err;
	health_log_hand_over(old->health.log, (*volume)->health.log);
	destroy(old);
	return 0;
}

static int reopen_to_read(struct volume **volume, struct why *why)
{
	struct volume *old = *volume;
	struct store *store = old->store;
	int err = volume_sync(old);

	if (!err) {
		stop_threads(old);
		backing_empty(old->backing);
		tidy(old);
		err = volume_is_latched(old) ? -EIO : 0;
	}
	if (err)
		return why_set(why, err, "cannot write to %s: %s", store->path,
			       strerror(-err));
	lock_announce_closing(store);
	store->read_only = true;
	/* If this fails, the old volume goes on serving reads. */
	err = replace(volume, why);
	lock_make_shared(store);
	return err;
}

static int reopen_to_write(struct volume **volume,
			   const struct store_options *options, struct why *why)
{
	struct store *store = (*volume)->store;
	int err = store_make_writable(store, options, why);

	if (err)
		return err;
	err = replace(volume, why);
	if (!err)
		return 0;
	lock_announce_closing(store);
	store->read_only = true;
	/* The attempt may have checkpointed the WAL that the old one reads. */
	replace(volume, NULL);
	lock_make_shared(store);
	return err;
}

int volume_reopen(struct volume **volume, const struct volume_options *options,
		  struct why *why)
{
	if (options->store.read_only == (*volume)->store->read_only)
		return 0;
	return options->store.read_only
		       ? reopen_to_read(volume, why)
		       : reopen_to_write(volume, &options->store, why);
}
