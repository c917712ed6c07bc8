#include "fs/volume/space.h"

#include <inttypes.h>
#include <stdlib.h>

#include "fs/volume/backing.h"
#include "fs/volume/budget.h"
#include "fs/volume/cap.h"
#include "fs/volume/commit.h"
#include "fs/volume/deletions.h"
#include "fs/volume/kept.h"
#include "fs/volume/reclaim.h"

/* With less reserve than this, not even a small deletion is sure to commit. */
#define LEAST_RESERVE_BYTES (256 * KIB)
#define FILL_STEP_BYTES (2 * MIB)
#define THROTTLE_NS (10 * MS_NS) /* for each RUN_BYTES of a write */
#define LATE_SPACE_NS SECOND_NS
#define LATE_CLOSE_NS (20 * MS_NS)
#define WAIT_FOR_SPACE_NS (3 * SECOND_NS)
#define TEND_NS SECOND_NS
#define LOG_NS (60 * SECOND_NS)

struct space {
	/* These need no lock. */
	struct reserve reserve;
	struct io_room pack_room;
	_Atomic uint64_t commit_bytes; /* of the reserve, that epochs rely on */
	/*
	 * What it gave up for a move. Until a pack is deleted, only the space
	 * that is kept for root could make up for that.
	 */
	_Atomic uint64_t lent_bytes;

	/* The volume's lock guards these times. */
	int64_t changed_ns, written_ns;
	int64_t tended_ns, lack_logged_ns, pack_deleted_ns;
};

static bool release_for_packs(void *arg)
{
	struct space *space = arg;

	return reserve_release(&space->reserve,
			       BUDGET_DELETE_BYTES + space->commit_bytes);
}

struct space *space_new(void)
{
	struct space *space = malloc(sizeof(*space));

	if (space)
		*space = (struct space){
			.reserve.fd = -1,
			.pack_room = { release_for_packs, space },
			.changed_ns = monotonic_ns(),
		};
	return space;
}

int space_open_reserve(struct volume *volume)
{
	int err = reserve_open(&volume->space->reserve, volume->store->dir_fd);

	volume->space->reserve.quota = volume->quota;
	return err;
}

void space_free(struct space *space)
{
	if (space)
		reserve_close(&space->reserve);
	free(space);
}

const struct reserve *space_reserve(const struct volume *volume)
{
	return &volume->space->reserve;
}

const struct io_room *space_pack_room(const struct volume *volume)
{
	return &volume->space->pack_room;
}

int64_t space_changed_ns(const struct volume *volume)
{
	return volume->space->changed_ns;
}

int64_t space_written_ns(const struct volume *volume)
{
	return volume->space->written_ns;
}

void space_note_pack_deleted(struct volume *volume)
{
	volume->space->pack_deleted_ns = monotonic_ns();
}

void space_note_budget(struct volume *volume)
{
	volume->space->commit_bytes = budget_metadata_bytes(volume);
}

/* What one call has tried so far to get past a lack of space. */
struct attempt {
	bool has_reclaimed, has_shed;
	int64_t waited_ns; /* while reclaim found nothing to do */
};

static uint64_t wanted_reserve(const struct volume *volume)
{
	return budget_needed_bytes(volume, NEED_TO_GROW);
}

static uint64_t resting_reserve(const struct volume *volume)
{
	uint64_t lent = volume->space->lent_bytes;

	return RESERVE_BYTES - MIN(lent, RESERVE_BYTES);
}

static bool is_covered(const struct volume *volume, enum need need)
{
	return volume->space->reserve.bytes >=
	       budget_needed_bytes(volume, need);
}

static int fill_reserve(struct volume *volume)
{
	uint64_t generous = roundup(wanted_reserve(volume), FILL_STEP_BYTES);

	volume_leave(volume, 0);
	int err = reserve_fill(&volume->space->reserve, generous);
	volume_enter(volume);
	return err;
}

/*
 * Refills the reserve before something else fills the disk. If a snapshot of
 * the host has pinned the reserve's blocks, it first gives those up for new
 * ones.
 */
static int tend_reserve(struct volume *volume)
{
	volume->space->tended_ns = monotonic_ns();
	volume_leave(volume, 0);
	int err = reserve_drop_if_shared(&volume->space->reserve,
					 volume->store->dir_fd);
	if (!err)
		err = reserve_fill(&volume->space->reserve,
				   resting_reserve(volume));
	volume_enter(volume);
	return io_is_full(err) ? 0 : err;
}

static int checkpoint(struct volume *volume)
{
	commit_take_baton(volume);
	int err = commit_checkpoint(volume, CHECKPOINT_BUSY);
	commit_drop_baton(volume);
	return error_is_passing(err) ? 0 : err;
}

/*
 * Returns the packs' preallocated space and the WAL to the host. If that does
 * not refill the reserve, it discards the metadata copy too.
 */
static int shed(struct volume *volume, struct attempt *attempt)
{
	attempt->has_shed = true;
	commit_take_baton(volume);
	int err =
		volume_is_latched(volume) ? -EROFS : backing_trim_packs(volume);
	if (!err)
		err = commit_checkpoint(volume, CHECKPOINT_IDLE);
	if (!err || error_is_passing(err)) {
		volume_leave(volume, 0);
		err = space_lets_copy_grow(volume)
			      ? 0
			      : meta_copy_give_up(volume->meta);
		volume_enter(volume);
	}
	commit_drop_baton(volume);
	err = volume_latch(volume, err, "returning space");
	return error_is_passing(err) ? 0 : err;
}

/*
 * Reclaims to get past `err`, a lack of space. Returns 0 if the caller should
 * try again.
 */
static int make_way_by_reclaim(struct volume *volume, int err,
			       struct attempt *attempt)
{
	int64_t began_ns = monotonic_ns();
	/*
	 * This comes first, since a deletion that ends during the step may be
	 * too late for it. For a moment every deletion counts, because another
	 * thread may be about to note its close.
	 */
	bool is_space_late = deletion_is_expected(
		volume, attempt->waited_ns < LATE_CLOSE_NS
				? 0
				: began_ns - LATE_SPACE_NS);

	volume_leave(volume, 0);
	int more = reclaim_step(volume, RECLAIM_DISK_FULL);
	volume_enter(volume);
	if (more > 0)
		return 0;

	/* A host may free a deleted pack's blocks in the background. */
	if (monotonic_ns() < volume->space->pack_deleted_ns + LATE_SPACE_NS)
		is_space_late = true;
	/* Others that keep deleting must not keep the call waiting for ever. */
	if ((!more || io_is_full(more)) && is_space_late &&
	    attempt->waited_ns < WAIT_FOR_SPACE_NS) {
		volume_await_progress(volume, monotonic_ns() + THROTTLE_NS);
		attempt->waited_ns += monotonic_ns() - began_ns;
		return 0;
	}
	/*
	 * A step that finds nothing to move still commits and trims
	 * preallocated space, so it is worth one more try.
	 */
	if (!attempt->has_reclaimed) {
		attempt->has_reclaimed = true;
		return 0;
	}
	if (!attempt->has_shed &&
	    volume->space->reserve.bytes < BUDGET_MOVE_BYTES)
		return shed(volume, attempt);
	return err;
}

/*
 * When the reserve is below the floor for deleting, one step of deleting is
 * still admitted after each checkpoint.
 */
static bool may_step_alone(const struct volume *volume, enum need need)
{
	return (need == NEED_TO_DELETE || need == NEED_TO_SWEEP) &&
	       !volume->epochs.closing && !commit_has_changes(volume) &&
	       !commit_last(volume)->wal_bytes &&
	       volume->space->reserve.bytes >= LEAST_RESERVE_BYTES;
}

/*
 * Makes room for a change that the reserve is too small for. Returns 0 if the
 * caller should try again.
 */
static int make_way(struct volume *volume, enum need need, int err,
		    struct attempt *attempt)
{
	/*
	 * Credit that has been spent included space for its pages' metadata.
	 * Returning that to the host lets the reserve take it.
	 */
	if (backing_surplus(volume))
		return backing_trim(volume);
	if (need == NEED_TO_GROW || need == NEED_TO_ALTER)
		return make_way_by_reclaim(volume, err, attempt);

	/* Pending changes stop counting against the reserve once committed. */
	bool had_changes = commit_has_changes(volume);
	int commit_err = commit_all(volume);
	if (commit_err && !io_is_full(commit_err))
		return commit_err;
	if (!commit_err && had_changes)
		return checkpoint(volume);
	if (!attempt->has_shed)
		return shed(volume, attempt);
	if (need == NEED_TO_FREE || need == NEED_TO_SWEEP)
		return err;
	return make_way_by_reclaim(volume, err, attempt);
}

/* Returns 1 if the change is admitted, and 0 if the caller should try again. */
static int try_to_admit(struct volume *volume, enum need need,
			struct attempt *attempt)
{
	int err = commit_throttle(volume);

	if (err)
		return err;
	if ((need == NEED_TO_GROW && cap_is_exceeded(volume)) ||
	    !kept_admits(volume, need))
		return make_way(volume, need, -ENOSPC, attempt);
	if (!is_covered(volume, need)) {
		err = fill_reserve(volume);
		if (io_is_full(err) && is_covered(volume, need))
			return 0;
	} else if (need == NEED_TO_GROW && backing_lack(volume)) {
		err = backing_fill(volume, false);
	} else {
		return 1;
	}
	if (!io_is_full(err))
		return err;
	if (attempt->has_shed && may_step_alone(volume, need))
		return 1;
	return make_way(volume, need, err, attempt);
}

int space_admit(struct volume *volume, enum need need)
{
	struct attempt attempt = { 0 };
	int result = 0;

	assert(volume_is_locked(volume));
	if (volume->store->read_only || volume_is_latched(volume))
		return -EROFS;
	volume->space->changed_ns = monotonic_ns();
	if (need == NEED_TO_GROW || need == NEED_CREDITED)
		volume->space->written_ns = volume->space->changed_ns;
	if (volume->space->changed_ns - volume->space->tended_ns > TEND_NS)
		result = tend_reserve(volume);
	while (!result)
		result = try_to_admit(volume, need, &attempt);
	space_note_budget(volume);
	volume->cache.admitted_turn = volume->cache.turn;
	if (io_is_full(result) && need != NEED_TO_FREE)
		space_log_lack(volume);
	return volume_is_latched(volume) ? -EROFS : MIN(result, 0);
}

int space_admit_at_once(struct volume *volume)
{
	if (!commit_is_behind(volume) && !is_covered(volume, NEED_TO_ALTER))
		fill_reserve(volume);
	if (volume->store->read_only || volume_is_latched(volume))
		return -EROFS;
	if (commit_is_behind(volume))
		return -EBUSY;
	if (!is_covered(volume, NEED_TO_ALTER))
		return -ENOSPC;
	space_note_budget(volume);
	volume->cache.admitted_turn = volume->cache.turn;
	return 0;
}

uint64_t space_room_for_move(const struct volume *volume)
{
	uint64_t held = volume->space->reserve.bytes;

	return held - MIN(held, budget_needed_bytes(volume, NEED_TO_FREE));
}

static uint64_t shortfall(struct volume *volume, uint64_t bytes)
{
	volume_leave(volume, 0);
	bytes = kept_shortfall(volume, bytes);
	volume_enter(volume);
	return bytes;
}

bool space_would_take_kept(struct volume *volume, uint64_t bytes)
{
	return shortfall(volume, bytes);
}

bool space_can_spare(void *volume, uint64_t bytes)
{
	const struct space *space = ((struct volume *)volume)->space;

	return !kept_shortfall(volume, bytes + space->commit_bytes);
}

/*
 * The host would not refuse a move the kept space, so the reserve pays first.
 */
static int lend_reserve(struct volume *volume, uint64_t bytes)
{
	struct space *space = volume->space;
	uint64_t lent = shortfall(volume, bytes);

	lent = MIN(lent, space_room_for_move(volume));
	if (!lent)
		return 0;

	uint64_t held = space->reserve.bytes;
	space->lent_bytes += lent;
	volume_leave(volume, 0);
	int err = reserve_trim(&space->reserve, held - MIN(held, lent));
	volume_enter(volume);
	return err;
}

static uint64_t lacking_bytes(const struct volume *volume)
{
	uint64_t held = volume->space->reserve.bytes;

	if (volume->store->read_only || (held >= BUDGET_DELETE_BYTES &&
					 !io_is_full(commit_last(volume)->err)))
		return 0;

	/* If a snapshot of the host pins the database, it is written anew. */
	uint64_t bytes =
		wanted_reserve(volume) + commit_last(volume)->database_bytes;
	return roundup(bytes - MIN(bytes, held), MIB);
}

uint64_t space_lacking_bytes(const struct volume *volume)
{
	/*
	 * Until a change is refused, the reserve may just be waiting to fill.
	 */
	return volume->space->lack_logged_ns ? lacking_bytes(volume) : 0;
}

void space_log_lack(struct volume *volume)
{
	uint64_t bytes = lacking_bytes(volume);
	int64_t now = monotonic_ns();

	if (!bytes || (volume->space->lack_logged_ns &&
		       now - volume->space->lack_logged_ns < LOG_NS))
		return;
	volume->space->lack_logged_ns = now;
	log_line(LOG_ERR,
		 "the disk is full and the reserve is used up; free %" PRIu64
		 " bytes (%" PRIu64 " MiB) on the disk that holds %s, by"
		 " deleting other files or snapshots there%s",
		 bytes, (uint64_t)(bytes / MIB), volume->store->path,
		 volume_get_cap(volume).bytes ? ", or raise the store's size"
					      : "");
}

/* Writers that outrun reclaim would make the store grow without bound. */
static void wait_for_reclaim(struct volume *volume, uint64_t bytes)
{
	int64_t deadline = monotonic_ns() +
			   THROTTLE_NS * (int64_t)howmany(bytes, RUN_BYTES);

	while (reclaim_is_behind(volume) && monotonic_ns() < deadline)
		volume_await_progress(volume, deadline);
}

/* Preallocates more of a pack. For new data, the reserve is filled first. */
static int grow_packs(struct volume *volume, uint64_t bytes, enum need need)
{
	if (need == NEED_CREDITED)
		return backing_claim(volume, bytes);

	int err = need == NEED_TO_GROW ? tend_reserve(volume) : 0;
	if (!err && need == NEED_TO_GROW)
		err = space_admit(volume, need);
	if (!err && need == NEED_TO_FREE)
		err = lend_reserve(volume, bytes);
	if (err)
		return err;
	if (!kept_begin_growth(volume, need, bytes))
		return -ENOSPC;
	volume_leave(volume, 0);
	err = packs_claim(volume->packs, bytes,
			  need == NEED_TO_GROW ? NULL
					       : space_pack_room(volume));
	volume_enter(volume);
	kept_end_growth(volume, bytes);
	return err;
}

int space_claim(struct volume *volume, uint64_t bytes, enum need need)
{
	struct attempt attempt = { 0 };

	if (need == NEED_TO_GROW && reclaim_is_behind(volume))
		wait_for_reclaim(volume, bytes);
	for (;;) {
		int err = space_admit(volume, need);

		if (err || packs_try_claim(volume->packs, bytes))
			return err;
		err = grow_packs(volume, bytes, need);
		if (!io_is_full(err) || need == NEED_TO_FREE)
			return err;
		err = make_way_by_reclaim(volume, err, &attempt);
		if (err)
			return err;
	}
}

enum { WRITE_TRIES_MAX = 128 };

int space_with_room(struct volume *volume, uint64_t bytes,
		    int (*write)(struct volume *volume, void *arg), void *arg)
{
	struct attempt attempt = { 0 };

	if (reclaim_is_behind(volume))
		wait_for_reclaim(volume, bytes);
	for (int tries = 1;; tries++) {
		int err = space_admit(volume, NEED_TO_GROW);

		if (err)
			return err;
		err = write(volume, arg);
		/*
		 * Where fallocate reserves nothing, a write that fails leaves
		 * dead bytes, so reclaim might find work for ever.
		 */
		if (!io_is_full(err) || tries == WRITE_TRIES_MAX)
			return err;
		err = make_way_by_reclaim(volume, err, &attempt);
		if (err)
			return err;
	}
}

int space_grant_credit(struct volume *volume, uint64_t ino, uint64_t offset,
		       uint64_t size)
{
	uint64_t pages =
		credit_lack(backing_credits(volume), ino, offset / PAGE_BYTES,
			    howmany(offset + size, PAGE_BYTES));
	struct attempt attempt = { 0 };
	int err = pages ? tend_reserve(volume) : 0;

	if (!err && pages)
		err = space_admit(volume, NEED_TO_GROW);
	backing_begin_grant(volume, pages);
	while (!err && pages && (err = backing_fill(volume, true)))
		if (io_is_full(err))
			err = make_way_by_reclaim(volume, err, &attempt);
	backing_end_grant(volume, pages);
	if (!err)
		err = credit_grant(backing_credits(volume), ino, offset, size);
	if (err)
		backing_trim(volume);
	return err;
}

int space_adjust_reserve(struct volume *volume, uint64_t slack_bytes)
{
	int err = backing_trim(volume);
	uint64_t wanted = wanted_reserve(volume);

	volume->space->lent_bytes = 0;
	volume_leave(volume, 0);
	if (!err)
		err = reserve_drop_if_shared(&volume->space->reserve,
					     volume->store->dir_fd);
	if (!err)
		err = reserve_trim(&volume->space->reserve,
				   wanted + slack_bytes);
	if (!err)
		err = reserve_fill(&volume->space->reserve, wanted);
	volume_enter(volume);
	if (!err && backing_lack(volume))
		err = backing_fill(volume, false);
	return io_is_full(err) ? 0 : err;
}

bool space_release_for_meta(void *arg)
{
	struct volume *volume = arg;

	return reserve_release(&volume->space->reserve, 0);
}

bool space_lets_copy_grow(void *arg)
{
	struct volume *volume = arg;

	return !io_is_full(
		reserve_fill(&volume->space->reserve, resting_reserve(volume)));
}
