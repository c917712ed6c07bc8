#include "fs/core/reclaim.h"

#include "base/thread.h"
#include "fs/core/commit.h"
#include "fs/core/move.h"
#include "fs/core/trim.h"

#define IDLE_NS (5 * SECOND_NS)
#define BEHIND_BYTES (8 * MIB)
#define SHRINK_STEP_BYTES (2 * MIB)
#define BUSY_RESERVE_SLACK_BYTES (16 * MIB)

enum { LIST_PACKS = 2 * STUCK_PACKS_MAX };

static const struct tolerance {
	unsigned store_percent; /* of the live bytes, that may be dead */
	uint32_t store_bytes;	/* and so much more */
	unsigned pack_percent;	/* a pack less dead than this is not moved */
} tolerances[] = {
	[RECLAIM_BUSY] = { 33, 4 * MIB, 20 },
	[RECLAIM_IDLE] = { 10, 1 * MIB, 8 },
	[RECLAIM_DISK_FULL] = { 0, 256 * KIB, 3 },
	[RECLAIM_THOROUGH] = { 0, 0, 1 },
};

/* About how many bytes will be dead once the epochs have committed. */
static uint64_t dying_bytes(const struct volume *volume, uint64_t live_bytes)
{
	uint64_t live_pages = 0, pages = volume->open->freed_pages;

	if (volume->closing)
		pages += volume->closing->freed_pages;
	for (int codec = CODEC_RAW; codec < CODEC_COUNT; codec++)
		live_pages += volume->counters.of[COUNTER_PAGES + codec];
	return pages * (live_pages ? live_bytes / live_pages : PAGE_BYTES);
}

bool reclaim_is_behind(const struct volume *volume)
{
	bool is_reclaiming = volume->reclaiming || volume->reclaim_wanted;

	if (!is_reclaiming && !volume->closing && !volume->commit_wanted)
		return false;

	uint64_t live = meta_stored_bytes(&volume->counters);
	if (volume->dead_bytes > live / 2 + BEHIND_BYTES)
		return is_reclaiming;
	return volume->dead_bytes + dying_bytes(volume, live) >
	       live / 3 * 2 + BEHIND_BYTES;
}

static bool is_too_wasteful(const struct volume *volume,
			    enum reclaim_level level)
{
	const struct tolerance *tolerance = &tolerances[level];

	return volume->dead_bytes > meta_stored_bytes(&volume->counters) / 100 *
						    tolerance->store_percent +
					    tolerance->store_bytes;
}

/* Lists the packs that can go, and says if an active one is dead as well. */
static int list_dead(struct volume *volume, struct meta_pack *packs,
		     bool *is_active_dead)
{
	int listed = meta_pack_list_dead(volume->reader, 0, packs, LIST_PACKS);
	int count = 0;

	for (int i = 0; i < listed; i++) {
		if (packs_is_active(volume->packs, packs[i].id))
			*is_active_dead = true;
		else
			packs[count++] = packs[i];
	}
	return listed < 0 ? listed : count;
}

static int delete_files(struct volume *volume, const struct meta_pack *packs,
			int count)
{
	int err = 0;

	volume_leave(volume, 0);
	for (int i = 0; !err && i < count; i++)
		err = pack_files_delete(&volume->pack_files, packs[i].id);
	if (!err)
		err = io_sync(volume->store->packs_fd);
	volume_enter(volume);
	volume->pack_deleted_ns = monotonic_ns();
	return err;
}

static int delete_rows(struct volume *volume, const struct meta_pack *packs,
		       int count)
{
	commit_take_baton(volume);
	int err = volume->latched ? -EROFS : 0;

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

/* Files go before their rows, so that a crash between leaks nothing. */
static int delete_dead(struct volume *volume, bool *is_active_dead)
{
	struct meta_pack packs[LIST_PACKS];

	/* With the baton, no commit is between its transaction and its end. */
	commit_take_baton(volume);
	int count = list_dead(volume, packs, is_active_dead);
	int err = count > 0 ? commit_checkpoint(volume, CHECKPOINT_BUSY) : 0;
	commit_drop_baton(volume);
	if (err || count <= 0)
		return err ? err : count;

	err = delete_files(volume, packs, count);
	if (!err)
		err = delete_rows(volume, packs, count);
	return err ? volume_latch(volume, err, "deleting a pack") : 1;
}

static bool is_stuck(const struct volume *volume, uint64_t id)
{
	for (size_t i = 0; i < STUCK_PACKS_MAX; i++)
		if (volume->stuck_packs[i] == id)
			return true;
	return false;
}

static bool is_worth_moving(const struct meta_pack *pack,
			    enum reclaim_level level)
{
	return 100ULL * (pack->bytes - pack->live_bytes) >=
	       (uint64_t)pack->bytes * tolerances[level].pack_percent;
}

/* Empties the most wasteful packs, as far as fits in one new one. */
static int move_wasteful(struct volume *volume, enum reclaim_level level,
			 bool *is_active_wasteful)
{
	struct meta_pack packs[LIST_PACKS];
	int count = meta_pack_list_wasteful(volume->reader, packs, LIST_PACKS);
	uint64_t moved_bytes = 0;

	for (int i = 0; i < count && is_worth_moving(&packs[i], level); i++) {
		if (packs_is_active(volume->packs, packs[i].id)) {
			*is_active_wasteful = true;
			continue;
		}
		if (is_stuck(volume, packs[i].id))
			continue;
		if (moved_bytes + packs[i].live_bytes > PACK_BYTES)
			break;

		int err = move_pack(volume, packs[i].id);
		if (err == -EIO && !volume->latched) {
			volume->errors++;
			volume->stuck_packs[volume->stuck_count++ %
					    STUCK_PACKS_MAX] = packs[i].id;
		} else if (err) {
			return err;
		} else {
			moved_bytes += packs[i].live_bytes;
		}
	}
	if (!moved_bytes)
		return MIN(count, 0);

	int err = commit_all(volume);
	return err ? err : 1;
}

static int seal_packs(struct volume *volume)
{
	commit_take_baton(volume);
	volume_leave(volume, 0);
	int err = packs_seal(volume->packs, &volume->pack_room);
	volume_enter(volume);
	commit_drop_baton(volume);
	return err ? err : commit_force(volume);
}

static int return_pack_space(struct volume *volume, enum reclaim_level level)
{
	bool should_seal = false;
	int more = delete_dead(volume, &should_seal);

	if (more || !is_too_wasteful(volume, level))
		return more;
	more = move_wasteful(volume, level, &should_seal);
	/* While writes go on, the open pack will soon be sealed anyway. */
	if (more || !should_seal || level == RECLAIM_BUSY)
		return more;

	int err = seal_packs(volume);
	if (err)
		return err;
	more = delete_dead(volume, &should_seal);
	return more ? more : move_wasteful(volume, level, &should_seal);
}

/* Without the lock, with the baton. Returns 1 if it dropped any pages. */
static int shrink_database(struct meta *meta, uint64_t tolerated_bytes)
{
	uint64_t free_bytes;
	int err = meta_free_bytes(meta, &free_bytes);

	if (err || free_bytes <= tolerated_bytes)
		return err;
	err = meta_begin(meta);
	if (!err)
		err = meta_commit(meta, meta_shrink(meta, SHRINK_STEP_BYTES));
	return err ? err : 1;
}

static int return_other_space(struct volume *volume, enum reclaim_level level)
{
	bool is_busy = level == RECLAIM_BUSY;
	uint64_t tolerated = is_busy ? volume->database_bytes / 2 + 4 * MIB : 0;

	commit_take_baton(volume);
	int more = volume->latched ? -EROFS : 0;
	volume_leave(volume, 0);
	if (!more)
		more = shrink_database(volume->meta, tolerated);
	if (!more && !is_busy)
		more = packs_trim(volume->packs);
	volume_enter(volume);
	if (more > 0 || (!more && !is_busy)) {
		int err = commit_checkpoint(volume, more ? CHECKPOINT_BUSY
							 : CHECKPOINT_TIDY);
		more = err ? err : more;
	}
	commit_drop_baton(volume);

	if (!more)
		more = space_adjust_reserve(
			volume, is_busy ? BUSY_RESERVE_SLACK_BYTES : 0);
	return volume_latch(volume, more, "returning space");
}

static int step(struct volume *volume, enum reclaim_level level)
{
	if (volume->store->read_only || volume->latched)
		return -EROFS;

	int more = trim_sweep(volume);
	if (!more && level != RECLAIM_BUSY)
		more = commit_all(volume);
	if (!more)
		more = return_pack_space(volume, level);
	return more ? more : return_other_space(volume, level);
}

int reclaim_step(struct volume *volume, enum reclaim_level level)
{
	pthread_mutex_lock(&volume->reclaim_lock);
	volume_enter(volume);
	int more = step(volume, level);
	pthread_cond_broadcast(&volume->progress);
	volume_pause(volume);
	volume_leave(volume, 0);
	pthread_mutex_unlock(&volume->reclaim_lock);
	return more;
}

static int work(struct volume *volume, enum reclaim_level level)
{
	int more = 1;

	volume->reclaiming = true;
	while (more > 0 && !volume->stopping) {
		/* Idle work gives way once writers are back. */
		if (level == RECLAIM_IDLE &&
		    volume->written_ns > monotonic_ns() - IDLE_NS)
			break;
		volume->reclaim_wanted = false;
		volume_leave(volume, 0);
		more = reclaim_step(volume, level);
		volume_enter(volume);
	}
	volume->reclaiming = false;
	pthread_cond_broadcast(&volume->progress);
	return more;
}

void *reclaim_thread(void *arg)
{
	struct volume *volume = arg;
	int64_t tried_ns = 0;

	volume_enter(volume);
	while (!volume->stopping) {
		int64_t due = MAX(volume->changed_ns, tried_ns) + IDLE_NS;

		if (volume->reclaim_wanted) {
			work(volume, RECLAIM_BUSY);
		} else if (!volume->untidy) {
			pthread_cond_wait(&volume->wake_reclaimer,
					  &volume->lock);
		} else if (monotonic_ns() < due) {
			thread_wait_until(&volume->wake_reclaimer,
					  &volume->lock, due);
		} else {
			int64_t changed_ns = volume->changed_ns;
			int more = work(volume, RECLAIM_IDLE);

			volume->untidy =
				more > 0 || more == -EBUSY ||
				(!more && volume->changed_ns != changed_ns);
			tried_ns = monotonic_ns();
			dirty_free_spares(volume);
		}
	}
	volume_leave(volume, 0);
	return NULL;
}

int volume_reclaim(struct volume *volume)
{
	return reclaim_step(volume, RECLAIM_THOROUGH);
}

int volume_seal_packs(struct volume *volume)
{
	volume_enter(volume);
	int err = volume->store->read_only ? -EROFS : commit_all(volume);

	if (!err)
		err = seal_packs(volume);
	/* A commit records as sealed what the one before it finished. */
	return volume_leave(volume, err ? err : commit_force(volume));
}
