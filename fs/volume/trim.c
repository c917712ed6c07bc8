#include "fs/volume/trim.h"

#include "fs/volume/backing.h"
#include "fs/volume/budget.h"
#include "fs/volume/commit.h"
#include "fs/volume/inodes.h"
#include "fs/volume/readers.h"
#include "fs/volume/reclaim.h"
#include "fs/volume/reclaimer.h"
#include "fs/volume/segments.h"

void trim_to(struct volume *volume, struct inode *inode, uint64_t size)
{
	inode->row.size = size;
	inode->row.trimming = true;
	inode->trimmed_page = 0;
	backing_revoke(volume, inode->row.ino, howmany(size, PAGE_BYTES),
		       FILE_PAGES_MAX);
	inode_change(volume, inode, 0);
}

/* Returns 1 if there is more to do. May miss. */
static int step(struct volume *volume, struct inode *inode)
{
	struct meta_inode *row = &inode->row;
	bool is_dead = !row->nlink && !inode_is_held(volume, row->ino);

	if (is_dead && S_ISREG(row->mode) &&
	    (row->size ||
	     credit_of_file(backing_credits(volume), row->ino).pages))
		trim_to(volume, inode, 0);
	if (row->trimming) {
		inode->trimmed_page = MAX(inode->trimmed_page,
					  howmany(row->size, PAGE_BYTES));

		int more = segments_clear(volume, inode, &inode->trimmed_page,
					  FILE_PAGES_MAX);
		if (more)
			return more;
		row->trimming = false;
		inode_change(volume, inode, 0);
	}
	if (is_dead) {
		inode->removed = true;
		inode_change(volume, inode, 0);
	}
	return 0;
}

bool trim_is_sweeping(const struct volume *volume)
{
	return volume->reclaim->sweep == SWEEP_RUNNING ||
	       volume->reclaim->sweep == SWEEP_RUNNING_BEHIND;
}

void trim_want_sweep(struct volume *volume)
{
	volume->reclaim->sweep =
		trim_is_sweeping(volume) ? SWEEP_RUNNING_BEHIND : SWEEP_WANTED;
}

static int admit_and_step(struct volume *volume, uint64_t ino)
{
	struct inode *inode;
	int err = space_admit(volume, NEED_TO_SWEEP);

	if (!err)
		err = inode_get(volume, ino, &inode);
	return err ? err : step(volume, inode);
}

/* Each miss loads a segment, so a step is as long with a cold cache. */
static int step_through_misses(struct volume *volume, uint64_t ino)
{
	for (int misses = 0; misses < BUDGET_STEP_SEGMENTS; misses++) {
		int more = admit_and_step(volume, ino);

		if (more != MISSED)
			return more == -ESTALE ? 0 : more;
	}
	return 1;
}

static void leave_to_sweep(struct volume *volume)
{
	trim_want_sweep(volume);
	reclaimer_call(volume);
}

void trim_orphan(struct volume *volume, uint64_t ino)
{
	if (step_through_misses(volume, ino))
		leave_to_sweep(volume);
}

void trim_begin(struct volume *volume, struct inode *inode)
{
	uint64_t ino = inode->row.ino;
	int more = step(volume, inode);

	if (more == MISSED)
		more = step_through_misses(volume, ino);
	if (more)
		leave_to_sweep(volume);
}

int trim_get_file(struct volume *volume, uint64_t ino, enum need need,
		  struct inode **out)
{
	for (;;) {
		int result = space_admit(volume, need);

		if (!result)
			result = inode_get_file(volume, ino, out);
		if (!result && !(*out)->row.trimming)
			return 0;
		if (!result)
			result = step(volume, *out);
		if (result >= 0)
			volume_pause(volume);
		else if (result != MISSED)
			return result;
	}
}

static int sweep_next(struct volume *volume)
{
	struct reclaim *reclaim = volume->reclaim;
	int result = space_admit(volume, NEED_TO_SWEEP);
	uint64_t ino;

	/* The rest of reclaim may make the room. */
	if (result)
		return io_is_full(result) ? 0 : result;

	struct meta_db *db = reader_begin(volume);
	result = meta_orphan_next(db, reclaim->swept_ino, &ino);
	reader_end(volume, db);
	if (result == -ENOENT) {
		reclaim->sweep = reclaim->sweep == SWEEP_RUNNING_BEHIND
					 ? SWEEP_WANTED
					 : SWEEP_DONE;
		result = commit_all(volume);
		return result ? result : 1;
	}
	if (result)
		return result;

	result = step_through_misses(volume, ino);
	if (io_is_full(result))
		return 0;
	if (error_is_passing(result) ||
	    (result < 0 && volume_is_latched(volume)))
		return result;
	/* One damaged file must not keep the others from going. */
	volume_count_errors(volume, result == -EIO);
	if (result <= 0)
		reclaim->swept_ino = ino;
	return 1;
}

int trim_sweep(struct volume *volume)
{
	struct reclaim *reclaim = volume->reclaim;

	assert(reclaim_is_mine(volume));
	if (reclaim->sweep == SWEEP_DONE)
		return 0;
	if (trim_is_sweeping(volume))
		return sweep_next(volume);
	reclaim->sweep = SWEEP_RUNNING;
	reclaim->swept_ino = 0;

	/* The sweep follows an index, which knows only what is committed. */
	int err = commit_all(volume);
	if (err)
		reclaim->sweep = SWEEP_WANTED;
	return err ? err : 1;
}
