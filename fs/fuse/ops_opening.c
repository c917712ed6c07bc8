/* Requests that open and close. */
#include <fcntl.h>

#include "fs/fuse/server.h"

static int open_handle(struct server *server, fuse_ino_t ino,
		       struct fuse_file_info *info)
{
	struct handle *handle = handle_open(&server->handles, ino, info->flags);

	if (!handle)
		return -ENOMEM;
	handle->is_sync = server->is_sync || info->flags & O_DSYNC;
	handle->keeps_atime = info->flags & O_NOATIME;
	info->fh = (uintptr_t)handle;
	info->keep_cache = true;
	/* FLUSH only reports lost write-backs, which need a mapping. */
	info->noflush = !handle->is_mappable;
	return 0;
}

static void reply_open(fuse_req_t request, fuse_ino_t ino, int err,
		       const struct fuse_file_info *info)
{
	struct server *server = server_of(request);

	if (err)
		server_reply(request, ino, err);
	else if (fuse_reply_open(request, info))
		handle_close(&server->handles, handle_of(info));
}

/*
 * Pushes a small file's pages into the page cache before the kernel asks for
 * them. That saves a READ, and the GETATTR that would follow it to refresh
 * atime.
 *
 * The kernel locks each page to store it, which would deadlock if the lock's
 * owner were waiting for the daemon. The kernel holds a page lock across a
 * request only for a READ, a WRITE or a write-back. Each of those keeps a
 * handle open until it ends. This file's only handle is the one being opened,
 * so none of them can be in progress.
 */
static void fill_cache(fuse_req_t request, fuse_ino_t ino)
{
	struct server *server = server_of(request);
	uint8_t plain[FILL_PAGES * PAGE_BYTES];
	struct page_read read = { .ino = ino,
				  .count = FILL_PAGES,
				  .urgency = CODEC_URGENT,
				  .plain = plain };
	struct stat status;

	if (files_stat(server->volume, ino, &status) ||
	    status.st_size > (off_t)sizeof(plain))
		return;
	if (!server->kernel_pads_pages)
		read.count = status.st_size / PAGE_BYTES;
	if (!status.st_size || !read.count)
		return;
	loop_step_aside_if_crowded(server->loop);

	ssize_t size = files_read(server->volume, &read);
	if (size <= 0)
		return;

	struct fuse_bufvec pages = FUSE_BUFVEC_INIT(size);
	pages.buf[0].mem = plain;
	kernel_cache_note_bytes(&server->kernel_cache, ino, 0, plain, size);
	fuse_lowlevel_notify_store(server->session, ino, 0, &pages,
				   FUSE_BUF_NO_SPLICE);
}

static void do_open(fuse_req_t request, fuse_ino_t ino,
		    struct fuse_file_info *info)
{
	struct server *server = server_of(request);
	bool only_reads_cache =
		(info->flags & (O_ACCMODE | O_DIRECT)) == O_RDONLY;
	/*
	 * The kernel can be made writable while the store cannot, and would
	 * then let a mapping take changes that are lost.
	 */
	bool is_refused = (info->flags & O_ACCMODE) != O_RDONLY &&
			  volume_store(server->volume)->read_only;
	int err = is_refused ? -EROFS : open_handle(server, ino, info);

	if (!err)
		atime_open_file(server, ino, info);
	/* An open must not wait for the network. */
	if (!err && only_reads_cache && info->keep_cache &&
	    !server->is_remote && handle_of(info)->is_first &&
	    handle_begin_fill(&server->handles, handle_of(info))) {
		fill_cache(request, ino);
		handle_end_fill(&server->handles, handle_of(info));
	}
	reply_open(request, ino, err, info);
}

static void do_opendir(fuse_req_t request, fuse_ino_t ino,
		       struct fuse_file_info *info)
{
	struct server *server = server_of(request);
	int err = open_handle(server, ino, info);

	info->cache_readdir = server_is_listing_worth_caching(server, ino);
	info->keep_cache =
		!err && !kernel_cache_take_move(&server->kernel_cache, ino);
	if (!err)
		atime_open_directory(server, ino, info);
	reply_open(request, ino, err, info);
}

/* `name` is NULL for O_TMPFILE, which makes a file with no link. */
static void do_create(fuse_req_t request, fuse_ino_t parent, const char *name,
		      mode_t mode, struct fuse_file_info *info)
{
	struct server *server = server_of(request);
	struct new_file file = server_new_file(request, mode);
	struct stat status;
	int err = files_make(server->volume, parent, name, &file, &status);

	if (name)
		err = server_dirsync(request, err);
	if (!err && name)
		err = files_hold(server->volume, status.st_ino);
	if (err) {
		server_reply(request, parent, err);
		return;
	}

	struct fuse_entry_param entry = server_entry(request, &status);
	err = open_handle(server, entry.ino, info);
	if (err)
		server_reply(request, parent, err);
	else if ((err = fuse_reply_create(request, &entry, info)))
		handle_close(&server->handles, handle_of(info));
	if (err)
		files_release(server->volume, entry.ino, 1);
}

#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 17)
static void do_tmpfile(fuse_req_t request, fuse_ino_t parent, mode_t mode,
		       struct fuse_file_info *info)
{
	do_create(request, parent, NULL, mode, info);
}
#endif

static void do_flush(fuse_req_t request, fuse_ino_t ino,
		     struct fuse_file_info *info)
{
	server_reply(request, ino, writeback_error(handle_of(info)));
}

static void do_release(fuse_req_t request, fuse_ino_t ino,
		       struct fuse_file_info *info)
{
	struct server *server = server_of(request);

	files_note_close(server->volume, ino);
	atime_close(server, ino);
	channel_release(server->channel, info->fh);
	handle_close(&server->handles, handle_of(info));
	server_reply(request, ino, 0);
}

void server_add_opening(struct fuse_lowlevel_ops *ops)
{
	ops->open = do_open;
	ops->opendir = do_opendir;
	ops->create = do_create;
#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 17)
	ops->tmpfile = do_tmpfile;
#endif
	ops->flush = do_flush;
	ops->release = ops->releasedir = do_release;
}
