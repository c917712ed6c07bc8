#include "fs/volume/reclaim.h"

#include <stdlib.h>

#include "fs/volume/backing.h"
#include "fs/volume/commit.h"
#include "fs/volume/move.h"
#include "fs/volume/pins.h"
#include "fs/volume/readers.h"
#include "fs/volume/reclaimer.h"
#include "fs/volume/reweigh.h"
#include "fs/volume/trim.h"

#define BUSY_SURVEY_NS (5 * SECOND_NS)
#define BEHIND_BYTES (8 * MIB)
#define SHRINK_STEP_BYTES (2 * MIB)
#define BUSY_RESERVE_SLACK_BYTES (16 * MIB)

enum { LIST_PACKS = 128 };

static const struct tolerance {
	unsigned store_percent; /* of the live bytes, that may be dead */
	uint32_t store_bytes;	/* and so much more */
	struct waste_rules rules;
} tolerances[] = {
	[RECLAIM_BUSY] = { 33, 4 * MIB, { .pack_percent = 20 } },
	[RECLAIM_IDLE] = { 10, 1 * MIB, { .pack_percent = 8 } },
	[RECLAIM_EMPTIED] = { 0, 512 * KIB, { .pack_percent = 50 } },
	[RECLAIM_DISK_FULL] = { 0, 256 * KIB, { .pack_percent = 3 } },
	[RECLAIM_THOROUGH] = { 0, 0, { .pack_percent = 1 } },
	[RECLAIM_EVEN_LINKED] = { 0,
				  0,
				  { .pack_percent = 1, .ignore_links = true } },
};

struct reclaim *reclaim_new(void)
{
	struct reclaim *reclaim = malloc(sizeof(*reclaim));

	/* A crash may have left orphans. */
	if (reclaim)
		*reclaim = (struct reclaim){ .mutex = PTHREAD_MUTEX_INITIALIZER,
					     .sweep = SWEEP_WANTED };
	return reclaim;
}

void reclaim_free(struct reclaim *reclaim)
{
	if (reclaim)
		waste_clear(&reclaim->waste);
	free(reclaim);
}

bool reclaim_is_mine(const struct volume *volume)
{
	return pthread_equal(volume->reclaim->holder, pthread_self());
}

static void enter(struct volume *volume)
{
	assert(!volume_is_locked(volume));
	pthread_mutex_lock(&volume->reclaim->mutex);
	volume_enter(volume);
	volume->reclaim->holder = pthread_self();
}

static void leave(struct volume *volume)
{
	volume->reclaim->holder = 0;
	volume_leave(volume, 0);
	pthread_mutex_unlock(&volume->reclaim->mutex);
}

/* The dead bytes that reclaim can return, as of the last survey. */
static uint64_t loose_bytes(const struct volume *volume)
{
	return commit_last(volume)->dead_bytes -
	       MIN(commit_last(volume)->dead_bytes,
		   volume->reclaim->waste.held_bytes);
}

/* About how many bytes will be dead once the epochs have committed. */
static uint64_t dying_bytes(const struct volume *volume, uint64_t live_bytes)
{
	uint64_t live_pages = 0, pages = volume->epochs.open->freed_pages;

	if (volume->epochs.closing)
		pages += volume->epochs.closing->freed_pages;
	for (int codec = CODEC_RAW; codec < CODEC_COUNT; codec++)
		live_pages +=
			commit_last(volume)->counters.of[COUNTER_PAGES + codec];
	return pages * (live_pages ? live_bytes / live_pages : PAGE_BYTES);
}

bool reclaim_is_behind(const struct volume *volume)
{
	bool is_reclaiming = reclaimer_is_busy(volume);

	if (!is_reclaiming && !commit_is_imminent(volume))
		return false;

	uint64_t live = meta_stored_bytes(&commit_last(volume)->counters);
	if (loose_bytes(volume) > live / 2 + BEHIND_BYTES)
		return is_reclaiming;
	return loose_bytes(volume) + dying_bytes(volume, live) >
	       live / 3 * 2 + BEHIND_BYTES;
}

static uint64_t tolerated_bytes(const struct volume *volume,
				enum reclaim_level level)
{
	const struct tolerance *tolerance = &tolerances[level];

	return meta_stored_bytes(&commit_last(volume)->counters) / 100 *
		       tolerance->store_percent +
	       tolerance->store_bytes;
}

static bool is_too_wasteful(const struct volume *volume,
			    enum reclaim_level level)
{
	uint64_t bytes = tolerances[level].rules.ignore_links
				 ? commit_last(volume)->dead_bytes
				 : loose_bytes(volume);

	return bytes > tolerated_bytes(volume, level);
}

/* Leaves the plan empty if the store's waste is tolerable. */
static int make_plan(struct volume *volume, enum reclaim_level level,
		     struct waste_plan *plan)
{
	/*
	 * Only a survey notices that a snapshot has let go of its packs, so an
	 * old one is trusted just briefly.
	 */
	bool trusts_survey =
		level == RECLAIM_BUSY &&
		monotonic_ns() <
			volume->reclaim->waste.surveyed_ns + BUSY_SURVEY_NS;
	bool needs_survey = trusts_survey
				    ? is_too_wasteful(volume, level)
				    : commit_last(volume)->dead_bytes >
					      tolerated_bytes(volume, level);
	int err = needs_survey
			  ? waste_survey(volume, &tolerances[level].rules, plan)
			  : 0;

	if (err || !needs_survey || !is_too_wasteful(volume, level))
		*plan = (struct waste_plan){ 0 };
	return err;
}

/*
 * Lists the dead packs that can be deleted. Sets `*is_active_dead` if there is
 * also a dead one that must be sealed first.
 */
static int list_dead(struct volume *volume, struct meta_pack *packs,
		     bool *is_active_dead)
{
	int listed = LIST_PACKS, count = 0;

	for (uint64_t after_id = 0; !count && listed == LIST_PACKS;) {
		struct meta_db *db = reader_begin(volume);

		listed = meta_pack_list_dead(db, after_id, packs, LIST_PACKS);
		reader_end(volume, db);
		for (int i = 0; i < listed; i++) {
			after_id = packs[i].id;
			if (packs_is_active(volume->packs, after_id))
				*is_active_dead = true;
			else if (!pack_is_pinned(volume, after_id))
				packs[count++] = packs[i];
		}
	}
	return listed < 0 ? listed : count;
}

static int delete_files(struct volume *volume, const struct meta_pack *packs,
			int count)
{
	int err = 0;

	volume_leave(volume, 0);
	for (int i = 0; !err && i < count; i++) {
		assert(!packs_is_active(volume->packs, packs[i].id)); /* P4 */
		err = pack_files_delete(&volume->pack_files, packs[i].id,
					volume->quota);
	}
	if (!err)
		err = io_sync(volume->store->packs_fd);
	volume_enter(volume);
	space_note_pack_deleted(volume);
	return err;
}

static int delete_rows(struct volume *volume, const struct meta_pack *packs,
		       int count)
{
	commit_take_baton(volume);
	int err = volume_is_latched(volume) ? -EROFS : 0;

	volume_leave(volume, 0);
	if (!err)
		err = meta_begin(volume->meta);
	if (!err) {
		for (int i = 0; !err && i < count; i++)
			err = meta_pack_delete(meta_writer(volume->meta),
					       packs[i].id);
		err = meta_commit(volume->meta, err);
	}
	volume_enter(volume);
	commit_drop_baton(volume);
	return err;
}

/* Files are deleted before their rows, so a crash in between leaks nothing. */
static int delete_dead(struct volume *volume, bool *is_active_dead)
{
	struct meta_pack packs[LIST_PACKS];

	/*
	 * Holding the baton ensures that no commit is half-way, with its rows
	 * written and the cache not yet brought up to date.
	 */
	commit_take_baton(volume);
	int count = list_dead(volume, packs, is_active_dead);
	int err = count > 0 ? commit_checkpoint(volume, CHECKPOINT_BUSY) : 0;
	commit_drop_baton(volume);
	if (err || count <= 0)
		return err ? err : count;

	err = delete_files(volume, packs, count);
	/* On a full disk, the reserve must get the freed blocks first. */
	if (!err)
		err = space_adjust_reserve(volume, BUSY_RESERVE_SLACK_BYTES);
	if (!err)
		err = delete_rows(volume, packs, count);
	for (int i = 0; !err && i < count; i++)
		waste_forget(&volume->reclaim->waste, packs[i].id);
	return err ? volume_latch(volume, err, "deleting a pack") : 1;
}

/* Returns 1 if it moved the pack. */
static int move_if_still_worth_it(struct volume *volume,
				  const struct meta_pack *pack,
				  const struct waste_rules *rules)
{
	struct pack_note *note = waste_note(&volume->reclaim->waste, pack->id);

	if (!note)
		return -ENOMEM;
	/* A snapshot may have been taken since the survey. */
	waste_probe(volume, note);
	if (!waste_is_worth_moving(volume, pack, note, rules))
		return 0;

	bool frees_space = waste_is_worth_moving(volume, pack, note,
						 &(struct waste_rules){ 0 });
	int err = move_pack(volume, pack, frees_space);
	if (err != -EIO || volume_is_latched(volume))
		return err ? err : 1;
	volume_count_errors(volume, 1);
	note->is_stuck = true;
	return 0;
}

/* Empties the most wasteful packs, as far as fits in one new one. */
static int move_wasteful(struct volume *volume, enum reclaim_level level,
			 bool *should_seal)
{
	struct waste_plan plan;
	uint64_t moved_bytes = 0;
	int err = make_plan(volume, level, &plan);

	*should_seal |= plan.should_seal;
	for (int i = 0; i < plan.count; i++) {
		const struct meta_pack *pack = &plan.packs[i];

		if (moved_bytes + pack->live_bytes > PACK_BYTES)
			break;

		int moved = move_if_still_worth_it(volume, pack,
						   &tolerances[level].rules);
		/* A smaller pack may fit, and deleting it makes room. */
		if (io_is_full(moved))
			err = moved;
		else if (moved < 0)
			return moved;
		else if (moved)
			moved_bytes += pack->live_bytes;
	}
	if (!moved_bytes)
		return err;
	err = commit_all(volume);
	return err ? err : 1;
}

static int seal_packs(struct volume *volume)
{
	commit_take_baton(volume);
	volume_leave(volume, 0);
	int err = packs_seal(volume->packs, space_pack_room(volume));
	volume_enter(volume);
	commit_drop_baton(volume);
	return err ? err : commit_force(volume);
}

static int return_pack_space(struct volume *volume, enum reclaim_level level)
{
	bool should_seal = false;
	int more = delete_dead(volume, &should_seal);

	if (!more && level != RECLAIM_BUSY)
		more = reweigh_step(volume);
	if (!more)
		more = move_wasteful(volume, level, &should_seal);
	/* While writes go on, the open pack will soon be sealed anyway. */
	if ((more && !io_is_full(more)) || !should_seal ||
	    level == RECLAIM_BUSY || !is_too_wasteful(volume, level))
		return more;

	int err = seal_packs(volume);
	if (err)
		return err;
	more = delete_dead(volume, &should_seal);
	return more ? more : move_wasteful(volume, level, &should_seal);
}

/* Without the lock, with the baton. Returns 1 if it dropped any pages. */
static int shrink_database(struct meta *meta, uint64_t slack_bytes)
{
	uint64_t free_bytes;
	int err = meta_free_bytes(meta, &free_bytes);

	if (err || free_bytes <= slack_bytes)
		return err;
	err = meta_begin(meta);
	if (!err)
		err = meta_commit(meta, meta_shrink(meta, SHRINK_STEP_BYTES));
	return err ? err : 1;
}

static int return_other_space(struct volume *volume, enum reclaim_level level)
{
	bool is_busy = level == RECLAIM_BUSY;
	uint64_t tolerated =
		is_busy ? commit_last(volume)->database_bytes / 2 + 4 * MIB : 0;

	commit_take_baton(volume);
	int more = volume_is_latched(volume) ? -EROFS : 0;
	volume_leave(volume, 0);
	if (!more)
		more = shrink_database(volume->meta, tolerated);
	volume_enter(volume);
	if (!more && !is_busy)
		more = backing_trim_packs(volume);
	if (more > 0 || (!more && !is_busy)) {
		int err = commit_checkpoint(volume, more ? CHECKPOINT_BUSY
							 : CHECKPOINT_IDLE);
		more = err ? err : more;
	}
	if (!more && level == RECLAIM_IDLE)
		more = meta_copy_is_being_remade(volume->meta);
	commit_drop_baton(volume);

	if (!more)
		more = space_adjust_reserve(
			volume, is_busy ? BUSY_RESERVE_SLACK_BYTES : 0);
	return volume_latch(volume, more, "returning space");
}

static int step(struct volume *volume, enum reclaim_level level)
{
	if (volume->store->read_only || volume_is_latched(volume))
		return -EROFS;

	int more = trim_sweep(volume);
	if (!more && level != RECLAIM_BUSY)
		more = commit_all(volume);
	if (more)
		return more;
	more = return_pack_space(volume, level);
	if (more && !io_is_full(more))
		return more;

	/* This also gives the reserve back what a failed move had claimed. */
	int other = return_other_space(volume, level);
	return other ? other : more;
}

int reclaim_step(struct volume *volume, enum reclaim_level level)
{
	enter(volume);
	int more = step(volume, level);
	volume_note_progress(volume);
	volume_pause(volume);
	leave(volume);
	return more;
}

bool reclaim_would_move(struct volume *volume, enum reclaim_level level)
{
	struct waste_plan plan;

	enter(volume);
	make_plan(volume, level, &plan);
	leave(volume);
	return plan.count || plan.should_seal;
}

int volume_reclaim(struct volume *volume)
{
	return reclaim_step(volume, RECLAIM_THOROUGH);
}

int volume_reclaim_emptied(struct volume *volume)
{
	return reclaim_step(volume, RECLAIM_EMPTIED);
}

int volume_reclaim_linked(struct volume *volume)
{
	return reclaim_step(volume, RECLAIM_EVEN_LINKED);
}

int volume_remake_copy(struct volume *volume)
{
	int err = volume->store->read_only ? -EROFS : 0;

	volume_enter(volume);
	for (bool more = true; !err && more;) {
		commit_take_baton(volume);
		err = commit_checkpoint(volume, CHECKPOINT_BUSY);
		more = meta_copy_is_being_remade(volume->meta);
		commit_drop_baton(volume);
		if (!err && more)
			err = commit_all(volume);
	}
	return volume_leave(volume, err);
}

int volume_seal_packs(struct volume *volume)
{
	volume_enter(volume);
	int err = volume->store->read_only ? -EROFS : commit_all(volume);

	if (!err)
		err = seal_packs(volume);
	/*
	 * A pack is retired after the commit that syncs it, so only the next
	 * commit records it as sealed.
	 */
	return volume_leave(volume, err ? err : commit_force(volume));
}
