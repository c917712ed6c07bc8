/* renameat2(2). */
#include <stdio.h>

#include "fs/files/names.h"
#include "fs/volume/entries.h"
#include "fs/volume/inodes.h"
#include "fs/volume/space.h"

static void place(struct volume *volume, const struct name *name,
		  struct inode *inode)
{
	entry_set(volume, name->directory, name->entry, inode);
	if (!inode)
		return;
	if (S_ISDIR(inode->row.mode))
		inode->row.parent = name->directory->row.ino;
	inode_change(volume, inode, STAMP_CTIME);
}

static int check(const struct name *from, const struct name *to, unsigned flags)
{
	if (!from->inode || (!to->inode && flags & RENAME_EXCHANGE))
		return -ENOENT;
	if (to->inode && flags & RENAME_NOREPLACE)
		return -EEXIST;
	if (!to->inode || to->inode == from->inode || flags & RENAME_EXCHANGE)
		return 0;
	return name_check_removable(to, S_ISDIR(from->inode->row.mode));
}

static int move(struct volume *volume, const struct rename *rename)
{
	const struct new_file whiteout = { .mode = S_IFCHR,
					   .uid = rename->uid,
					   .gid = rename->gid };
	struct inode *left_behind = NULL;
	struct name from, to;
	int err = space_admit(volume, rename->flags & RENAME_WHITEOUT
					      ? NEED_TO_GROW
					      : NEED_TO_ALTER);

	if (!err)
		err = name_stage(volume, rename->from_parent, rename->from_name,
				 &from);
	if (!err)
		err = name_stage(volume, rename->to_parent, rename->to_name,
				 &to);
	if (!err)
		err = check(&from, &to, rename->flags);
	if (err || from.inode == to.inode)
		return err;

	if (rename->flags & RENAME_WHITEOUT) {
		err = name_new_inode(from.directory, &whiteout, &left_behind);
		if (err)
			return err;
		inode_add(volume, left_behind);
	} else if (rename->flags & RENAME_EXCHANGE) {
		left_behind = to.inode;
	}
	place(volume, &to, from.inode);
	place(volume, &from, left_behind);
	if (to.inode && to.inode != left_behind)
		name_drop_link(volume, to.inode);
	return 0;
}

int files_rename(struct volume *volume, const struct rename *rename)
{
	const unsigned others = RENAME_NOREPLACE | RENAME_WHITEOUT;

	/* RENAME_EXCHANGE cannot be combined with another flag. */
	if (rename->flags & ~others && rename->flags != RENAME_EXCHANGE)
		return -EINVAL;
	volume_enter(volume);
	return volume_leave(volume, RETRY_ON_MISS(move(volume, rename)));
}
