/* stat(2), readlink(2), and setting modes, owners, sizes and times. */
#include <string.h>

#include "fs/files/acl.h"
#include "fs/files/files.h"
#include "fs/volume/backing.h"
#include "fs/volume/inodes.h"
#include "fs/volume/patch.h"
#include "fs/volume/segments.h"
#include "fs/volume/trim.h"

int files_stat(struct volume *volume, uint64_t ino, struct stat *out)
{
	struct inode *inode;

	volume_enter(volume);
	int err = RETRY_ON_MISS(inode_get(volume, ino, &inode));
	if (!err)
		inode_stat(volume, inode, out);
	return volume_leave(volume, err);
}

int files_readlink(struct volume *volume, uint64_t ino, char *target)
{
	struct inode *inode;

	volume_enter(volume);
	int err = RETRY_ON_MISS(inode_get(volume, ino, &inode));
	if (!err && !S_ISLNK(inode->row.mode))
		err = -EINVAL;
	if (!err)
		*(char *)mempcpy(target, inode->row.target.bytes,
				 inode->row.target.size) = '\0';
	return volume_leave(volume, err);
}

/*
 * Sets the file's size. It may drop the lock before that, but not after, so the
 * caller's other changes go into the same commit.
 */
static int resize(struct volume *volume, uint64_t ino, uint64_t size,
		  struct inode **out)
{
	struct patch patch;
	int err = size > FILE_BYTES_MAX
			  ? -EFBIG
			  : trim_get_file(volume, ino, NEED_TO_SHRINK, out);

	if (!err && size > (*out)->row.size)
		err = trim_get_file(volume, ino, NEED_TO_ALTER, out);
	if (err)
		return err;
	/*
	 * As on ext4, truncating to the current size releases the space that
	 * fallocate(2) reserved past the end.
	 */
	if (size == (*out)->row.size)
		backing_revoke(volume, ino, howmany(size, PAGE_BYTES),
			       FILE_PAGES_MAX);
	if (size >= (*out)->row.size) {
		(*out)->row.size = size;
		return 0;
	}

	/*
	 * The rest of the new last page must be zeroed, because a page's
	 * checksum covers the bytes past the end of the file.
	 */
	patch_init(&patch, ino, size, roundup(size, PAGE_BYTES) - size, NULL);
	if (!patch.count)
		patch.need = NEED_TO_SHRINK;
	err = patch_prepare(volume, &patch);
	if (err)
		return err;
	*out = patch.inode;
	patch_apply(volume, &patch, size);
	trim_to(volume, patch.inode, size);
	if (!size)
		patch.inode->row.overwritten_pages = 0;
	return 0;
}

static struct timespec or_now(struct timespec time, struct timespec now)
{
	return time.tv_nsec == UTIME_NOW ? now : time;
}

static void assign(struct meta_inode *row, const struct stat *values,
		   unsigned which, struct timespec now)
{
	row->mode &= ~mode_privileges(row->mode, which);
	if (which & SET_MODE) {
		row->mode = (row->mode & S_IFMT) | (values->st_mode & ALLPERMS);
		acl_chmod(&row->xattrs, row->mode);
	}
	if (which & SET_UID)
		row->uid = values->st_uid;
	if (which & SET_GID)
		row->gid = values->st_gid;
	if (which & SET_ATIME)
		row->atime = or_now(values->st_atim, now);
	if (which & SET_MTIME)
		row->mtime = or_now(values->st_mtim, now);
	if (which & SET_CTIME)
		row->ctime = or_now(values->st_ctim, now);
}

/* May miss. */
static int set(struct volume *volume, uint64_t ino, const struct stat *values,
	       unsigned which, struct stat *out)
{
	struct inode *inode;
	int err;

	if (which & SET_SIZE) {
		err = resize(volume, ino, values->st_size, &inode);
	} else {
		/*
		 * SQLite stores larger integers in more bytes, so a new owner
		 * or time can make the row grow. A new mode cannot.
		 */
		const unsigned numbers =
			SET_UID | SET_GID | SET_ATIME | SET_MTIME;

		err = space_admit(volume, which & numbers ? NEED_TO_ALTER
							  : NEED_TO_SHRINK);
		if (!err)
			err = inode_get(volume, ino, &inode);
	}
	if (err)
		return err;

	struct timespec now = inode_change(
		volume, inode, which & SET_SIZE ? STAMP_BOTH : STAMP_CTIME);
	assign(&inode->row, values, which, now);
	inode_stat(volume, inode, out);
	if (which & SET_SIZE && inode->row.trimming) {
		trim_begin(volume, inode);
		/* The count of blocks has changed. */
		if (!RETRY_ON_MISS(inode_get(volume, ino, &inode)))
			inode_stat(volume, inode, out);
	}
	return 0;
}

int files_set(struct volume *volume, uint64_t ino, const struct stat *values,
	      unsigned which, struct stat *out)
{
	volume_enter(volume);
	return volume_leave(
		volume, RETRY_ON_MISS(set(volume, ino, values, which, out)));
}
