/* Replies, and the requests about the mount as a whole. */
#include "fs/fuse/server.h"

#include <inttypes.h>

#include "fs/fuse/handshake.h"
#include "fs/fuse/holes.h"
#include "fs/fuse/leave.h"
#include "fs/fuse/mount_state.h"

#define LOG_INTERVAL_NS SECOND_NS

/* An error that a program has seen outlasts even a kill of the daemon. */
static void record_error(struct volume *volume, uint64_t ino)
{
	health_log_note_request(volume_health_log(volume), ino);
	health_log_save_news(volume_health_log(volume));
}

void server_reply(fuse_req_t request, fuse_ino_t ino, int64_t err)
{
	struct server *server = server_of(request);

	/*
	 * After one ENOSYS, the kernel stops sending that kind of request for
	 * the rest of the mount. Every later fsync would succeed unseen.
	 */
	if (err == -ENOSYS)
		err = -EIO;
	if (err == -EIO)
		record_error(server->volume, ino);
	if (err == -EIO && monotonic_ns() >= server->quiet_until_ns) {
		server->quiet_until_ns = monotonic_ns() + LOG_INTERVAL_NS;
		log_line(LOG_ERR,
			 "%s: I/O error in inode %" PRIu64
			 "; 'pleatfs verify' lists any damage",
			 volume_store(server->volume)->path, ino);
	}
	fuse_reply_err(request, (int)-err);
}

int64_t server_sync_if(fuse_req_t request, bool is_sync, int64_t done)
{
	if (!is_sync || done < 0)
		return done;
	loop_step_aside_if_crowded(server_of(request)->loop);

	int err = volume_sync(volume_of(request));
	return err ? err : done;
}

int server_dirsync(fuse_req_t request, int err)
{
	return (int)server_sync_if(request, server_of(request)->is_dirsync,
				   err);
}

void server_expire_attributes(struct server *server, fuse_ino_t ino)
{
	/* With a negative offset, it leaves the pages alone. */
	fuse_lowlevel_notify_inval_inode(server->session, ino, -1, 0);
}

bool server_is_outsider(fuse_req_t request, const struct stat *file)
{
	const struct fuse_ctx *context = fuse_req_ctx(request);
	struct caller caller = { .uid = context->uid, .gid = context->gid };

	if (!(file->st_mode & S_ISGID) || caller.gid == file->st_gid)
		return false;
	caller_find_groups(&caller, context->pid);

	/* Any user can have capabilities in a namespace, which do not count. */
	bool may_keep = caller_is_in_group(&caller, file->st_gid) ||
			(caller.uid == 0 && !caller.lacks_fsetid);
	caller_release(&caller);
	return !may_keep;
}

struct fuse_entry_param server_entry(fuse_req_t request,
				     const struct stat *status)
{
	struct server *server = server_of(request);
	struct fuse_entry_param entry = { .ino = status->st_ino,
					  .attr = *status,
					  .entry_timeout = CACHE_SECONDS };

	/*
	 * The kernel gives the root generation 0, and treats the root as stale
	 * if a reply has any other.
	 */
	if (entry.ino != FUSE_ROOT_ID)
		entry.generation = server->generation;
	entry.attr_timeout = holes_adjust_status(server, &entry.attr);
	return entry;
}

struct new_file server_new_file(fuse_req_t request, mode_t mode)
{
	const struct fuse_ctx *caller = fuse_req_ctx(request);

	return (struct new_file){ .mode = mode,
				  .umask = caller->umask,
				  .uid = caller->uid,
				  .gid = caller->gid };
}

static void do_statfs(fuse_req_t request, fuse_ino_t ino)
{
	struct statvfs status;
	int err = volume_statfs(volume_of(request), &status);

	if (err)
		server_reply(request, ino, err);
	else
		fuse_reply_statfs(request, &status);
}

static void do_ioctl(fuse_req_t request, fuse_ino_t ino, unsigned command,
		     void *address, struct fuse_file_info *info, unsigned flags,
		     const void *in, size_t in_bytes, size_t out_bytes)
{
	const struct fuse_ctx *caller = fuse_req_ctx(request);
	struct channel_call call = { .handle = info->fh,
				     .ino = ino,
				     .uid = caller->uid,
				     .gid = caller->gid,
				     .pid = caller->pid,
				     .command = command,
				     .in = in,
				     .in_bytes = in_bytes };
	union channel_message out;

	(void)address, (void)flags;
	if (command == LEAVE_REQUEST) {
		leave_answer(request);
		return;
	}
	if (command == WRITEBACK_STATUS) {
		writeback_reply_status(request);
		return;
	}
	if (command == REMOUNT_CALL) {
		mount_state_take_call(request, in, in_bytes);
		return;
	}

	int size = channel_ioctl(server_of(request)->channel, &call, &out);
	if (size < 0)
		server_reply(request, ino, size);
	else
		fuse_reply_ioctl(request, 0, &out,
				 MIN((size_t)size, out_bytes));
}

struct fuse_lowlevel_ops server_operations(void)
{
	struct fuse_lowlevel_ops ops = { .init = handshake_answer,
					 .statfs = do_statfs,
					 .fsync = sync_queue_join,
					 .fsyncdir = sync_queue_join,
					 .ioctl = do_ioctl };

	server_add_names(&ops);
	server_add_attributes(&ops);
	server_add_listing(&ops);
	server_add_opening(&ops);
	server_add_data(&ops);
	return ops;
}
