#include "fs/volume/trim.h"

#include "fs/volume/backing.h"
#include "fs/volume/commit.h"
#include "fs/volume/inodes.h"
#include "fs/volume/reclaim.h"
#include "fs/volume/reclaimer.h"
#include "fs/volume/segments.h"

static void set_end(struct volume *volume, struct inode *inode, uint64_t size)
{
	inode->row.size = size;
	inode->row.trimming = true;
	inode->trimmed_page = 0;
	backing_revoke(volume, inode->row.ino, howmany(size, PAGE_BYTES),
		       FILE_PAGES_MAX);
	inode_change(volume, inode, 0);
}

/* Returns 1 if there is more to do. */
static int step(struct volume *volume, struct inode *inode)
{
	struct meta_inode *row = &inode->row;
	bool is_dead = !row->nlink && !inode_is_held(volume, row->ino);

	if (is_dead && S_ISREG(row->mode) &&
	    (row->size ||
	     credit_of_file(backing_credits(volume), row->ino).pages))
		set_end(volume, inode, 0);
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

void trim_begin(struct volume *volume, struct inode *inode)
{
	if (!step(volume, inode))
		return;
	trim_want_sweep(volume);
	reclaimer_call(volume);
}

void trim_to(struct volume *volume, struct inode *inode, uint64_t size)
{
	set_end(volume, inode, size);
	trim_begin(volume, inode);
}

int trim_get_file(struct volume *volume, uint64_t ino, enum need need,
		  struct inode **out)
{
	for (;;) {
		int err = space_admit(volume, need);

		if (!err)
			err = inode_get_file(volume, ino, out);
		if (err || !(*out)->row.trimming)
			return err;
		err = step(volume, *out);
		if (err < 0)
			return err;
		volume_pause(volume);
	}
}

static int sweep_next(struct volume *volume)
{
	struct reclaim *reclaim = volume->reclaim;
	struct inode *inode;
	uint64_t ino;
	int result = space_admit(volume, NEED_TO_SWEEP);

	/* The rest of reclaim may make the room. */
	if (io_is_full(result))
		return 0;
	if (!result)
		result = meta_orphan_next(volume->reader, reclaim->swept_ino,
					  &ino);
	if (result == -ENOENT) {
		reclaim->sweep = reclaim->sweep == SWEEP_RUNNING_BEHIND
					 ? SWEEP_WANTED
					 : SWEEP_DONE;
		result = commit_all(volume);
		return result ? result : 1;
	}
	if (result)
		return result;

	result = inode_get(volume, ino, &inode);
	if (!result)
		result = step(volume, inode);
	if (error_is_passing(result))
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
