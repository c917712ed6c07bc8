#include "fs/core/space.h"

#include "base/thread.h"
#include "fs/core/backing.h"
#include "fs/core/commit.h"
#include "fs/core/reclaim.h"

/* Of RESERVE_BYTES, what is there for a small epoch and its checkpoint. */
#define META_RESERVE_BYTES (4 * MIB)
#define FILL_STEP_BYTES (2 * MIB)
#define THROTTLE_NS (10 * MS_NS) /* for each RUN_BYTES of a write */
#define LATE_SPACE_NS SECOND_NS

enum {
	/* An object may dirty a few database pages of its own. */
	OBJECT_WORST_BYTES = 16 * KIB,
	PAGE_ROWS_BYTES = 128,
	STEP_OBJECTS = 32, /* the most that one admitted change touches */
};

/* What committing all that waits may add to the WAL, database and copy. */
static uint64_t commit_cost(const struct volume *volume)
{
	const struct epoch *epochs[] = { volume->open, volume->closing };
	uint64_t objects = STEP_OBJECTS, new_rows = MIB;

	for (size_t i = 0; i < ARRAY_COUNT(epochs) && epochs[i]; i++) {
		objects += epochs[i]->objects;
		new_rows += 3 * epochs[i]->bytes +
			    PAGE_ROWS_BYTES * epochs[i]->unencoded_pages;
	}
	return new_rows +
	       MIN(objects * OBJECT_WORST_BYTES, 2 * volume->database_bytes);
}

static uint64_t wanted_reserve(const struct volume *volume)
{
	return RESERVE_BYTES - META_RESERVE_BYTES +
	       MAX(commit_cost(volume), (uint64_t)META_RESERVE_BYTES);
}

static int fill_reserve(struct volume *volume)
{
	uint64_t wanted = wanted_reserve(volume);
	uint64_t generous = wanted > RESERVE_BYTES
				    ? roundup(wanted, FILL_STEP_BYTES)
				    : wanted;

	volume_leave(volume, 0);
	int err = reserve_fill(&volume->reserve, generous);
	volume_enter(volume);
	return io_is_full(err) && volume->reserve.bytes >= wanted ? 0 : err;
}

/* On a full disk, changes that free space go in epochs that surely fit. */
static int make_way_to_free(struct volume *volume)
{
	if (2 * commit_cost(volume) <= volume->reserve.bytes ||
	    (!volume->closing && volume->open->objects < STEP_OBJECTS))
		return 0;

	int err = commit_all(volume);
	if (err)
		return err;
	commit_take_baton(volume);
	err = commit_checkpoint(volume, CHECKPOINT_BUSY);
	commit_drop_baton(volume);
	return error_is_passing(err) ? 0 : err;
}

/* Tries to get past `err`, a lack of space. `tries` starts at 0. */
static int make_way_to_grow(struct volume *volume, int err, int *tries)
{
	volume_leave(volume, 0);
	int more = reclaim_step(volume, RECLAIM_DISK_FULL);
	volume_enter(volume);
	/* A host may free a deleted pack's blocks in the background. */
	if ((!more || io_is_full(more)) &&
	    monotonic_ns() < volume->pack_deleted_ns + LATE_SPACE_NS) {
		thread_wait_until(&volume->progress, &volume->lock,
				  monotonic_ns() + THROTTLE_NS);
		return 0;
	}
	/* The step that finds nothing more still returns spare space. */
	return more > 0 || (!more && !(*tries)++) ? 0 : err;
}

int space_admit(struct volume *volume, enum need need)
{
	int tries = 0;

	if (volume->store->read_only)
		return -EROFS;
	volume->changed_ns = monotonic_ns();
	if (need != NEED_TO_FREE)
		volume->written_ns = volume->changed_ns;
	for (;;) {
		int err = commit_throttle(volume);

		if (err)
			return err;
		if (volume->reserve.bytes < wanted_reserve(volume))
			err = fill_reserve(volume);
		else if (need == NEED_TO_GROW && backing_lack(volume))
			err = backing_fill(volume, false);
		else
			return 0;
		/* Spent credit has paid for the metadata of its pages. */
		if (io_is_full(err) && backing_surplus(volume)) {
			err = backing_trim(volume);
		} else if (io_is_full(err) && need != NEED_TO_GROW) {
			err = make_way_to_free(volume);
			return volume->latched ? -EROFS : err;
		} else if (io_is_full(err)) {
			err = make_way_to_grow(volume, err, &tries);
		}
		if (err)
			return err;
	}
}

/* Writers that outrun reclaim would make the store grow without bound. */
static void wait_for_reclaim(struct volume *volume, uint64_t bytes)
{
	int64_t deadline = monotonic_ns() +
			   THROTTLE_NS * (int64_t)howmany(bytes, RUN_BYTES);

	while (reclaim_is_behind(volume) && monotonic_ns() < deadline)
		thread_wait_until(&volume->progress, &volume->lock, deadline);
}

int space_claim(struct volume *volume, uint64_t bytes, enum need need)
{
	int tries = 0;

	if (need == NEED_TO_GROW && reclaim_is_behind(volume))
		wait_for_reclaim(volume, bytes);
	for (;;) {
		/* The reserve comes first, so that packs never starve it. */
		int err = space_admit(volume, need);

		if (err || packs_try_claim(volume->packs, bytes))
			return err;
		if (need == NEED_CREDITED)
			return backing_claim(volume, bytes);
		volume_leave(volume, 0);
		err = packs_claim(volume->packs, bytes,
				  need == NEED_TO_FREE ? &volume->pack_room
						       : NULL);
		volume_enter(volume);
		if (!io_is_full(err) || need == NEED_TO_FREE)
			return err;
		err = make_way_to_grow(volume, err, &tries);
		if (err)
			return err;
	}
}

int space_grant_credit(struct volume *volume, uint64_t ino, uint64_t offset,
		       uint64_t size)
{
	uint64_t pages = credit_lack(&volume->credits, ino, offset / PAGE_BYTES,
				     howmany(offset + size, PAGE_BYTES));
	int tries = 0, err = pages ? space_admit(volume, NEED_TO_GROW) : 0;

	volume->asked_pages += pages;
	while (!err && pages && (err = backing_fill(volume, true)))
		if (io_is_full(err))
			err = make_way_to_grow(volume, err, &tries);
	volume->asked_pages -= pages;
	if (!err)
		err = credit_grant(&volume->credits, ino, offset, size);
	if (err)
		backing_trim(volume);
	return err;
}

int space_adjust_reserve(struct volume *volume, uint64_t slack_bytes)
{
	int err = backing_trim(volume);
	uint64_t wanted = wanted_reserve(volume);

	volume_leave(volume, 0);
	if (!err)
		err = reserve_trim(&volume->reserve, wanted + slack_bytes);
	if (!err)
		err = reserve_fill(&volume->reserve, wanted);
	volume_enter(volume);
	if (!err && backing_lack(volume))
		err = backing_fill(volume, false);
	return io_is_full(err) ? 0 : err;
}

bool space_release_for_meta(void *arg)
{
	struct volume *volume = arg;

	return reserve_release(&volume->reserve, 0);
}

bool space_release_for_packs(void *arg)
{
	struct volume *volume = arg;

	return reserve_release(&volume->reserve, META_RESERVE_BYTES);
}

int volume_statfs(struct volume *volume, struct statvfs *out)
{
	if (fstatvfs(volume->store->dir_fd, out))
		return -errno;

	uint64_t held = volume->store->read_only ? RESERVE_BYTES
						 : volume->reserve.bytes;
	uint64_t block_bytes = MAX(out->f_frsize, 1);

	volume_enter(volume);
	uint64_t surplus = backing_surplus(volume) / block_bytes;
	uint64_t lack = howmany(RESERVE_BYTES - MIN(held, RESERVE_BYTES) +
					backing_lack(volume),
				block_bytes);
	out->f_bfree += surplus - MIN(out->f_bfree + surplus, lack);
	out->f_bavail += surplus - MIN(out->f_bavail + surplus, lack);
	out->f_namemax = NAME_BYTES_MAX;

	/* Inodes are limited only by space, at about this much for each. */
	out->f_ffree = out->f_favail = out->f_bavail * out->f_frsize / 256;
	out->f_files = out->f_ffree + volume->counters.of[COUNTER_INODES];
	return volume_leave(volume, 0);
}
