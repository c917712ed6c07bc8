/* SEEK_DATA and SEEK_HOLE. */
#include <unistd.h>

#include "fs/files/files.h"
#include "fs/volume/inodes.h"
#include "fs/volume/segments.h"

/*
 * Searches one segment, and advances `*page`. Returns 1 if the search must go
 * on.
 */
static int advance(struct volume *volume, const struct inode *inode,
		   bool wants_data, uint64_t *page)
{
	uint64_t end_page = howmany(inode->row.size, PAGE_BYTES);
	struct segment *segment;
	int err = 0;

	/* A file without holes needs no search. */
	if (!inode->row.trimming && inode->row.pages == end_page) {
		*page = wants_data ? *page : end_page;
		return 0;
	}
	if (wants_data)
		err = segment_skip_empty(volume, inode, page, end_page);
	if (err || *page >= end_page)
		return err;
	err = segment_get(volume, inode, *page, &segment);
	if (err)
		return err;
	for (uint64_t end = MIN(segment_end(*page), end_page); *page < end;
	     ++*page)
		if ((segment_slot(segment, *page) != SLOT_HOLE) == wants_data)
			return 0;
	return 1;
}

int64_t files_seek(struct volume *volume, uint64_t ino, uint64_t offset,
		   int whence)
{
	uint64_t page = offset / PAGE_BYTES, size = 0;
	int more = 1;

	if (whence != SEEK_DATA && whence != SEEK_HOLE)
		return -EINVAL;
	volume_enter(volume);
	while (more > 0 || more == MISSED) {
		struct inode *inode;

		more = inode_get_file(volume, ino, &inode);
		if (more)
			continue;
		size = inode->row.size;
		more = offset < size ? advance(volume, inode,
					       whence == SEEK_DATA, &page)
				     : -ENXIO;
		if (more > 0)
			volume_pause(volume);
	}
	if (volume_leave(volume, more))
		return more;
	if (whence == SEEK_DATA && page * PAGE_BYTES >= size)
		return -ENXIO;
	return (int64_t)MIN(MAX(offset, page * PAGE_BYTES), size);
}
