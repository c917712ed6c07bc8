/* Requests about a file's contents. */
#include <fcntl.h>
#include <linux/xattr.h>
#include <stdlib.h>

#include "base/io.h"
#include "fs/fuse/holes.h"
#include "fs/fuse/interrupt.h"

enum { CLONE_BYTES_MAX = GIB };

/*
 * Returns whether a READ or a WRITE bypasses the page cache. The kernel sets
 * the lock owner only on those. The O_DIRECT flag is no guide, because a
 * mapping of an O_DIRECT handle still goes through the cache.
 */
static bool is_direct(const struct fuse_file_info *info)
{
	return info->lock_owner;
}

/* `got` is the result of reading the pages that the request touches. */
static void reply_read(fuse_req_t request, const struct page_read *read,
		       ssize_t got, size_t skip, size_t size)
{
	if (got < 0)
		server_reply(request, read->ino, got);
	else if ((size_t)got <= skip)
		fuse_reply_buf(request, NULL, 0);
	else
		fuse_reply_buf(request, (char *)read->plain + skip,
			       MIN(size, got - skip));
}

static struct readahead_plan plan_read(fuse_req_t request,
				       const struct page_read *read,
				       const struct fuse_file_info *info)
{
	struct server *server = server_of(request);
	struct handle *handle = handle_of(info);
	/*
	 * A wait for a window cannot be interrupted, as a remote read must be.
	 */
	bool may_decode = !server->kernel_reads_far_ahead &&
			  !server->is_remote && !is_direct(info);
	uint64_t version =
		may_decode ? handle_file_version(&server->handles, handle) : 0;
	struct readahead_plan plan =
		readahead_plan(&handle->readahead, read, version);
	bool is_only_reply =
		plan.source && !plan.to_decode && !plan.prefetch_page;

	if (read->count >= LARGE_READ_PAGES && !is_only_reply)
		loop_step_aside(server->loop);
	else
		loop_step_aside_if_crowded(server->loop);
	return plan;
}

static void do_read(fuse_req_t request, fuse_ino_t ino, size_t size,
		    off_t offset, struct fuse_file_info *info)
{
	struct server *server = server_of(request);
	struct readahead *ahead = &handle_of(info)->readahead;
	size_t skip = offset % PAGE_BYTES;
	struct page_read read = { .ino = ino,
				  .first_page = offset / PAGE_BYTES,
				  .count = howmany(skip + size, PAGE_BYTES),
				  .urgency = CODEC_URGENT };
	struct readahead_plan plan = plan_read(request, &read, info);
	ssize_t got = readahead_take(ahead, &plan, &read);
	uint8_t *buffer = NULL;

	if (got == -ENODATA) {
		struct waiting_read waiting = { { interrupt_ends_read },
						request,
						is_direct(info) };

		read.plain = buffer = malloc(read.count * PAGE_BYTES + 1);
		blocking_serve(&waiting.caller);
		got = buffer ? files_read(server->volume, &read) : -ENOMEM;
		blocking_serve(NULL);
	}
	if (got > 0 && !is_direct(info))
		kernel_cache_note_bytes(&server->kernel_cache, ino,
					offset - skip, read.plain, got);
	if (got >= 0)
		atime_read(server, ino, info);
	reply_read(request, &read, got, skip, size);
	free(buffer);
	readahead_finish(ahead, &plan, server->volume, ino);
}

/* Clears setuid, setgid and capabilities before a file's contents change. */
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
	err = files_stat(server->volume, ino, &status);
	if (err)
		return err;

	unsigned which =
		SET_UNPRIVILEGED |
		(server_is_outsider(request, &status) ? SET_BY_OUTSIDER : 0);
	if (mode_privileges(status.st_mode, which))
		err = files_set(server->volume, ino, &status, which, &status);
	server_expire_attributes(server, ino);
	return err;
}

/*
 * On a full disk, a write that starts in a range reserved by fallocate(2) is
 * cut short at the end of that range instead of failing.
 */
static ssize_t write_what_fits(struct volume *volume, fuse_ino_t ino,
			       const char *bytes, size_t size, uint64_t offset)
{
	ssize_t done = files_write(volume, ino, offset, bytes, size);
	uint64_t first = offset, end = offset + size;

	if (io_is_full((int)done) &&
	    files_find_credit(volume, ino, &first, &end) && first == offset)
		done = files_write(volume, ino, offset, bytes, end - offset);
	return done;
}

static void do_write(fuse_req_t request, fuse_ino_t ino, const char *bytes,
		     size_t size, off_t offset, struct fuse_file_info *info)
{
	struct server *server = server_of(request);

	if (size >= (size_t)LARGE_READ_PAGES * PAGE_BYTES)
		loop_step_aside_if_crowded(server->loop);
	if (!is_direct(info))
		kernel_cache_note_bytes(&server->kernel_cache, ino, offset,
					bytes, size);
	if (info->writepage) {
		writeback_write(request, ino, bytes, size, offset, info);
		return;
	}

	ssize_t done = drop_privileges(request, ino);
	if (!done)
		done = write_what_fits(server->volume, ino, bytes, size,
				       offset);
	/*
	 * The kernel sends FSYNC after a synchronous write, except when the
	 * write is direct and asynchronous, as with Linux AIO or io_uring. So
	 * the daemon commits after every synchronous direct write.
	 */
	bool is_sync = server->is_sync || info->flags & O_DSYNC;
	bool may_lack_fsync = is_direct(info) || info->flags & O_DIRECT;
	done = server_sync_if(request, is_sync && may_lack_fsync, done);
	if (done < 0)
		server_reply(request, ino, done);
	else
		fuse_reply_write(request, done);
}

static void do_fallocate(fuse_req_t request, fuse_ino_t ino, int mode,
			 off_t offset, off_t size, struct fuse_file_info *info)
{
	struct server *server = server_of(request);
	bool zeroes = mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE);
	bool is_sync = server->is_dirsync || handle_of(info)->is_sync;
	struct range bytes = { offset, offset + size };
	int err = drop_privileges(request, ino);

	if (zeroes)
		kernel_cache_note_zeroing(&server->kernel_cache, ino, bytes);
	if (!err)
		err = files_allocate(server->volume, ino, mode, offset, size);
	err = (int)server_sync_if(request, is_sync, err);
	if (zeroes && !err)
		kernel_cache_note_zeroed(&server->kernel_cache, ino, bytes);
	server_reply(request, ino, err);
}

static void do_lseek(fuse_req_t request, fuse_ino_t ino, off_t offset,
		     int whence, struct fuse_file_info *info)
{
	off_t found = holes_seek(server_of(request), ino, offset, whence);

	(void)info;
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

	(void)flags;
	if (!done)
		done = files_clone(volume_of(request), from, from_offset, to,
				   to_offset,
				   MIN(size, (size_t)CLONE_BYTES_MAX));
	if (done >= 0)
		atime_copy(server_of(request), from, from_info);
	done = server_sync_if(request, handle_of(to_info)->is_sync, done);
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
