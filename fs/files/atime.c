/* Access times. */
#include "fs/files/files.h"
#include "fs/volume/clock.h"
#include "fs/volume/inodes.h"
#include "fs/volume/space.h"

enum { DAY_S = 24 * 3600 };

static bool is_due(const struct meta_inode *row, enum atime_rule rule)
{
	return rule == ATIME_ALWAYS ||
	       compare_times(row->mtime, row->atime) >= 0 ||
	       compare_times(row->ctime, row->atime) >= 0 ||
	       row->atime.tv_sec <= time(NULL) - DAY_S;
}

static bool may_move(const struct volume *volume, enum atime_rule rule)
{
	return rule != ATIME_NEVER && !volume->store->read_only &&
	       !volume_is_latched(volume);
}

bool files_atime_is_due(struct volume *volume, uint64_t ino,
			enum atime_rule rule, struct stat *out)
{
	struct inode *inode;

	if (!may_move(volume, rule))
		return false;
	volume_enter(volume);
	bool due = !RETRY_ON_MISS(inode_get(volume, ino, &inode)) &&
		   is_due(&inode->row, rule);
	if (due)
		inode_stat(volume, inode, out);
	volume_leave(volume, 0);
	return due;
}

/* Returns 1 if the time has moved. May miss. */
static int move(struct volume *volume, uint64_t ino, enum atime_rule rule)
{
	struct inode *inode;
	int err = inode_get(volume, ino, &inode);

	if (err || !is_due(&inode->row, rule))
		return err;
	err = space_admit_at_once(volume);
	if (!err)
		err = inode_get(volume, ino, &inode);
	if (err)
		return err;
	inode->row.atime = clock_now(volume->clock_fd);
	inode_change(volume, inode, 0);
	return 1;
}

bool files_note_access(struct volume *volume, uint64_t ino,
		       enum atime_rule rule)
{
	if (!may_move(volume, rule))
		return false;
	volume_enter(volume);
	bool has_moved = RETRY_ON_MISS(move(volume, ino, rule)) > 0;
	volume_leave(volume, 0);
	return has_moved;
}
