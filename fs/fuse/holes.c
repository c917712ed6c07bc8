#include "fs/fuse/holes.h"

#include <unistd.h>

static bool may_be_mapped(struct server *server, uint64_t ino)
{
	return handles_of(&server->handles, ino).mappable;
}

static int64_t seek_data(struct server *server, uint64_t ino, int64_t offset,
			 int64_t size)
{
	int64_t data = files_seek(server->volume, ino, offset, SEEK_DATA);
	struct range pages = { offset / PAGE_BYTES,
			       howmany(data < 0 ? size : data, PAGE_BYTES) };

	if ((data < 0 && data != -ENXIO) ||
	    !kernel_cache_find_holes(&server->kernel_cache, ino, &pages))
		return data;
	return MAX(offset, (int64_t)pages.first * PAGE_BYTES);
}

static int64_t seek_hole(struct server *server, uint64_t ino, int64_t offset,
			 int64_t size)
{
	while (offset < size) {
		int64_t hole =
			files_seek(server->volume, ino, offset, SEEK_HOLE);
		struct range pages = { hole / PAGE_BYTES,
				       howmany(size, PAGE_BYTES) };

		if (hole < 0 || hole >= size ||
		    !kernel_cache_find_holes(&server->kernel_cache, ino,
					     &pages) ||
		    (int64_t)pages.first > hole / PAGE_BYTES)
			return hole;
		offset = (int64_t)pages.end * PAGE_BYTES;
	}
	return size;
}

int64_t holes_seek(struct server *server, uint64_t ino, int64_t offset,
		   int whence)
{
	struct stat status;

	if (offset < 0 || !may_be_mapped(server, ino))
		return files_seek(server->volume, ino, offset, whence);

	/* The kernel holds the inode's lock, so the size stays as it is. */
	int err = files_stat(server->volume, ino, &status);
	if (err || offset >= status.st_size)
		return err ? err : -ENXIO;
	return whence == SEEK_DATA
		       ? seek_data(server, ino, offset, status.st_size)
		       : seek_hole(server, ino, offset, status.st_size);
}

double holes_adjust_status(struct server *server, struct stat *status)
{
	struct range pages = RANGE_ALL;

	if (!S_ISREG(status->st_mode) || !status->st_size || status->st_blocks)
		return CACHE_SECONDS;
	if (may_be_mapped(server, status->st_ino) &&
	    kernel_cache_find_holes(&server->kernel_cache, status->st_ino,
				    &pages))
		status->st_blocks = PAGE_BYTES / S_BLKSIZE;
	/*
	 * A store to a shared mapping can change the block count without a
	 * request, so the kernel must not cache it.
	 */
	return 0;
}
