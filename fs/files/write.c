/* write(2) and fallocate(2). */
#include <fcntl.h>

#include "fs/files/files.h"
#include "fs/volume/backing.h"
#include "fs/volume/inodes.h"
#include "fs/volume/patch.h"
#include "fs/volume/segments.h"
#include "fs/volume/trim.h"

static int write_piece(struct volume *volume, uint64_t ino, uint64_t offset,
		       const void *bytes, size_t size, enum need need,
		       bool is_write_back)
{
	struct patch patch;

	patch_init(&patch, ino, offset, size, bytes);
	patch.need = need;
	patch.is_write_back = is_write_back;
	volume_enter(volume);
	if (!credit_lack(backing_credits(volume), ino, offset / PAGE_BYTES,
			 offset / PAGE_BYTES + patch.count))
		patch.need = NEED_CREDITED;

	int err = patch_prepare(volume, &patch);
	if (!err) {
		struct meta_inode *row = &patch.inode->row;

		patch_count_overwrites(volume, &patch);
		row->size = MAX(row->size, offset + size);
		patch_apply(volume, &patch, row->size);
		inode_change(volume, patch.inode, STAMP_BOTH);
		backing_spend(volume, ino, offset, size);
	}
	return volume_leave(volume, err);
}

static ssize_t write_pieces(struct volume *volume, uint64_t ino,
			    uint64_t offset, const void *bytes, size_t size,
			    bool is_write_back)
{
	size_t done = 0;

	if (size && offset >= FILE_BYTES_MAX)
		return -EFBIG;
	size = MIN(size, FILE_BYTES_MAX - offset);
	while (done < size) {
		size_t piece = MIN(size - done, (size_t)WRITE_ATOMIC_BYTES);
		int err = write_piece(volume, ino, offset + done,
				      (const uint8_t *)bytes + done, piece,
				      NEED_TO_GROW, is_write_back);

		if (err)
			return done ? (ssize_t)done : err;
		done += piece;
	}
	return (ssize_t)done;
}

ssize_t files_write(struct volume *volume, uint64_t ino, uint64_t offset,
		    const void *bytes, size_t size)
{
	return write_pieces(volume, ino, offset, bytes, size, false);
}

ssize_t files_write_back(struct volume *volume, uint64_t ino, uint64_t offset,
			 const void *bytes, size_t size)
{
	return write_pieces(volume, ino, offset, bytes, size, true);
}

int files_write_from_reserve(struct volume *volume, uint64_t ino,
			     uint64_t offset, const void *bytes, size_t size)
{
	if (offset % PAGE_BYTES + size > PAGE_BYTES)
		return -EINVAL;
	return write_piece(volume, ino, offset, bytes, size, NEED_TO_ALTER,
			   false);
}

bool files_find_credit(struct volume *volume, uint64_t ino, uint64_t *offset,
		       uint64_t *end)
{
	uint64_t page = *offset / PAGE_BYTES;
	uint64_t end_page = howmany(*end, PAGE_BYTES);

	volume_enter(volume);
	bool found = *offset < *end && credit_find(backing_credits(volume), ino,
						   &page, &end_page);
	volume_leave(volume, 0);
	*offset = MAX(*offset, page * PAGE_BYTES);
	*end = MIN(*end, end_page * PAGE_BYTES);
	return found;
}

static int zero_part_of_page(struct volume *volume, uint64_t ino, uint64_t from,
			     uint64_t to)
{
	struct patch patch;

	if (from >= to)
		return 0;
	patch_init(&patch, ino, from, to - from, NULL);

	int err = patch_prepare(volume, &patch);
	if (!err)
		patch_apply(volume, &patch, patch.inode->row.size);
	return err;
}

static int zero_pages(struct volume *volume, uint64_t ino, uint64_t page,
		      uint64_t end_page)
{
	for (;;) {
		struct inode *inode;
		int more = trim_get_file(volume, ino, NEED_TO_ALTER, &inode);

		if (!more)
			more = segments_clear(volume, inode, &page, end_page);
		if (more > 0)
			volume_pause(volume);
		else if (more != MISSED)
			return more;
	}
}

static int zero_range(struct volume *volume, uint64_t ino, uint64_t from,
		      uint64_t to)
{
	uint64_t inner_from = MIN(roundup(from, PAGE_BYTES), to);
	uint64_t inner_to = MAX(to - to % PAGE_BYTES, inner_from);
	int err = zero_part_of_page(volume, ino, from, inner_from);

	if (!err)
		err = zero_pages(volume, ino, inner_from / PAGE_BYTES,
				 inner_to / PAGE_BYTES);
	return err ? err : zero_part_of_page(volume, ino, inner_to, to);
}

int files_allocate(struct volume *volume, uint64_t ino, int mode,
		   uint64_t offset, uint64_t size)
{
	const int zeroing = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE;
	struct inode *inode;

	if (mode & ~(zeroing | FALLOC_FL_KEEP_SIZE))
		return -EOPNOTSUPP;
	if (offset > FILE_BYTES_MAX || size > FILE_BYTES_MAX - offset) {
		if (!(mode & FALLOC_FL_PUNCH_HOLE))
			return -EFBIG;
		offset = MIN(offset, FILE_BYTES_MAX);
		size = FILE_BYTES_MAX - offset;
	}

	volume_enter(volume);
	int err = RETRY_ON_MISS(inode_get_file(volume, ino, &inode));
	if (!err && size && !(mode & FALLOC_FL_PUNCH_HOLE))
		err = space_grant_credit(volume, ino, offset, size);
	if (!err && mode & zeroing)
		err = zero_range(volume, ino, offset, offset + size);
	if (!err)
		err = trim_get_file(volume, ino, NEED_TO_SHRINK, &inode);
	if (!err) {
		if (mode & FALLOC_FL_PUNCH_HOLE)
			backing_revoke(volume, ino, howmany(offset, PAGE_BYTES),
				       (offset + size) / PAGE_BYTES);
		if (!(mode & FALLOC_FL_KEEP_SIZE))
			inode->row.size = MAX(inode->row.size, offset + size);
		inode_change(volume, inode, STAMP_BOTH);
	}
	return volume_leave(volume, err);
}
