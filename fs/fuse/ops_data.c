/* Requests about a file's contents. */
#include <fcntl.h>
#include <linux/xattr.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/fuse/server.h"

enum {
	/* The kernel reads ahead by 128 KiB, and only root can raise that. */
	PREFETCH_PAGES = 1024,
	LARGE_READ_PAGES = 32,
	CLONE_BYTES_MAX = GIB,
};

/* Where to start the host reading ahead of this read; 0 if nowhere. */
static uint64_t plan_prefetch(struct handle *handle,
			      const struct page_read *read)
{
	uint64_t end = read->first_page + read->count;
	uint64_t expected = atomic_exchange(&handle->next_page, end);
	uint64_t done = handle->prefetched_page;

	/* Two reads of one stream may overtake each other. */
	if (read->count < LARGE_READ_PAGES ||
	    read->first_page + 4 * read->count < expected ||
	    read->first_page > expected + 4 * read->count)
		return 0;

	bool is_ahead = done >= end && done <= end + 2 * PREFETCH_PAGES;
	if (is_ahead && done >= end + PREFETCH_PAGES)
		return 0;

	uint64_t from = is_ahead ? done : end;
	return atomic_compare_exchange_strong(&handle->prefetched_page, &done,
					      from + PREFETCH_PAGES)
		       ? from
		       : 0;
}

static void do_read(fuse_req_t request, fuse_ino_t ino, size_t size,
		    off_t offset, struct fuse_file_info *info)
{
	struct server *server = server_of(request);
	size_t skip = offset % PAGE_BYTES;
	struct page_read read = { .ino = ino,
				  .first_page = offset / PAGE_BYTES,
				  .count = howmany(skip + size, PAGE_BYTES),
				  .urgency = CODEC_URGENT };

	if (read.count >= LARGE_READ_PAGES)
		loop_step_aside(server->loop);
	else
		loop_step_aside_if_crowded(server->loop, request);

	uint64_t ahead = plan_prefetch(handle_of(info), &read);
	read.plain = malloc(read.count * PAGE_BYTES + 1);
	ssize_t got = read.plain ? files_read(server->volume, &read) : -ENOMEM;
	if (got < 0)
		server_reply(request, ino, got);
	else
		fuse_reply_buf(request, (char *)read.plain + skip,
			       MIN(size, got - MIN((size_t)got, skip)));
	free(read.plain);
	if (ahead)
		files_prefetch(server->volume, ino, ahead, PREFETCH_PAGES);
}

/*
 * Before a change of contents. The kernel mostly asks for this with a SETATTR,
 * but does not promise to, and never does for a write past its cache.
 */
static int drop_privileges(fuse_req_t request, fuse_ino_t ino)
{
	struct server *server = server_of(request);
	struct stat status = { 0 };

	if (!files_has_privileges(server->volume, ino))
		return 0;

	int err = files_xattr_remove(server->volume, ino, XATTR_NAME_CAPS);
	if (err && err != -ENODATA)
		return err;
	if (fuse_req_ctx(request)->uid == 0)
		return 0;
	err = files_set(server->volume, ino, &status, SET_UNPRIVILEGED,
			&status);
	fuse_lowlevel_notify_inval_inode(server->session, ino, -1, 0);
	return err;
}

/* Returns `done`, the result of a change, or why it could not be committed. */
static ssize_t sync_if(fuse_req_t request, bool is_sync, ssize_t done)
{
	if (!is_sync || done < 0)
		return done;
	loop_step_aside_if_crowded(server_of(request)->loop, request);

	int err = volume_sync(volume_of(request));
	return err ? err : done;
}

static void do_write(fuse_req_t request, fuse_ino_t ino, const char *bytes,
		     size_t size, off_t offset, struct fuse_file_info *info)
{
	struct server *server = server_of(request);
	struct handle *handle = handle_of(info);
	bool is_direct = handle->is_direct && !info->writepage;
	ssize_t done = 0;

	if (size >= (size_t)LARGE_READ_PAGES * PAGE_BYTES)
		loop_step_aside_if_crowded(server->loop, request);
	if (!info->writepage)
		done = drop_privileges(request, ino);
	if (!done)
		done = files_write(server->volume, ino, offset, bytes, size);
	if (done > 0 && is_direct && handle->file->is_shared)
		loop_drop_cached_pages(server->loop, ino, offset, done);
	/* Only a write through its cache does the kernel follow with FSYNC. */
	done = sync_if(request, is_direct && info->flags & O_DSYNC, done);
	if (done < 0)
		server_reply(request, ino, done);
	else
		fuse_reply_write(request, done);
}

static void do_fallocate(fuse_req_t request, fuse_ino_t ino, int mode,
			 off_t offset, off_t size, struct fuse_file_info *info)
{
	int err = drop_privileges(request, ino);

	if (!err)
		err = files_allocate(volume_of(request), ino, mode, offset,
				     size);
	server_reply(request, ino,
		     sync_if(request, handle_of(info)->is_sync, err));
}

/*
 * The kernel asks without writing back what was dirtied through a mapping. So
 * before a range is called a hole, dropping it from the cache forces that.
 */
static off_t seek_mapped(struct server *server, fuse_ino_t ino, off_t offset,
			 int whence)
{
	for (off_t flushed_end = 0;;) {
		off_t found = files_seek(server->volume, ino, offset, whence);
		off_t hole = whence == SEEK_DATA ? offset : found;

		if (hole < flushed_end || (found < 0 && found != -ENXIO))
			return found;

		off_t data = files_seek(server->volume, ino, hole, SEEK_DATA);
		if (data == hole)
			return found;
		loop_drop_cached_pages(server->loop, ino, hole,
				       MAX(data - hole, 0));
		flushed_end = data < 0 ? INT64_MAX : data;
	}
}

static void do_lseek(fuse_req_t request, fuse_ino_t ino, off_t offset,
		     int whence, struct fuse_file_info *info)
{
	struct server *server = server_of(request);
	off_t found = handle_of(info)->file->mappable_handles && offset >= 0
			      ? seek_mapped(server, ino, offset, whence)
			      : files_seek(server->volume, ino, offset, whence);

	if (found < 0)
		server_reply(request, ino, found);
	else
		fuse_reply_lseek(request, found);
}

static void do_copy(fuse_req_t request, fuse_ino_t from, off_t from_offset,
		    struct fuse_file_info *from_info, fuse_ino_t to,
		    off_t to_offset, struct fuse_file_info *to_info,
		    size_t size, int flags)
{
	ssize_t done = drop_privileges(request, to);

	(void)from_info, (void)flags;
	if (!done)
		done = files_clone(volume_of(request), from, from_offset, to,
				   to_offset,
				   MIN(size, (size_t)CLONE_BYTES_MAX));
	done = sync_if(request, handle_of(to_info)->is_sync, done);
	if (done < 0)
		server_reply(request, from, done);
	else
		fuse_reply_write(request, done);
}

void server_add_data(struct fuse_lowlevel_ops *ops)
{
	ops->read = do_read;
	ops->write = do_write;
	ops->fallocate = do_fallocate;
	ops->lseek = do_lseek;
	ops->copy_file_range = do_copy;
}
