/*
 * What the request handlers share. Each handler translates its request, calls
 * the volume, and replies once. The kernel checks permissions.
 *
 * No handler changes a file's pages without the kernel knowing. No handler
 * waits for a page lock either, because its owner may be waiting for the
 * daemon: such a thread would survive SIGKILL and hang the mount. So the daemon
 * sends only two kinds of notification, and the comment on each explains why it
 * cannot block.
 */
#ifndef FS_FUSE_SERVER_H
#define FS_FUSE_SERVER_H

#include "fs/files/files.h"
#include "fs/fuse/atime.h"
#include "fs/fuse/handles.h"
#include "fs/fuse/kernel_cache.h"
#include "fs/fuse/loop.h"
#include "fs/fuse/sync_queue.h"
#include "fs/fuse/writeback.h"
#include "fs/job/channel.h"

/* Every change comes through the kernel, so its caches need never expire. */
#define CACHE_SECONDS (365 * 24 * 3600.0)

/* When a listing of a directory last ended. A wrong entry only costs time. */
struct recent_listing {
	_Atomic uint64_t ino;
	_Atomic int64_t at_ns;
};

enum { RECENT_LISTINGS = 64 };

struct server {
	struct volume *volume; /* a remount replaces it, between requests */
	struct mount_state *state;
	struct channel *channel;
	struct fuse_session *session;
	struct loop *loop;
	struct atimes atimes;
	struct handles handles;
	struct kernel_cache kernel_cache;
	struct writeback writeback;
	struct sync_queue sync_queue;
	struct recent_listing listings[RECENT_LISTINGS];
	uint32_t generation;		 /* of every inode but the root */
	atomic_bool is_sync, is_dirsync; /* set by the mount options */
	bool kernel_reads_far_ahead;	 /* see bdi.h */
	bool is_remote; /* serves a backup, whose reads may stall */
	atomic_bool is_answering_init;
	/*
	 * The kernel zeroes the rest of a page of which it is given only part.
	 */
	atomic_bool kernel_pads_pages;
	/* I/O errors are not logged again before this time. */
	_Atomic int64_t quiet_until_ns;
};

/* The session's user data is a server. */
struct fuse_lowlevel_ops server_operations(void);

/* Each file adds its handlers. */
void server_add_names(struct fuse_lowlevel_ops *ops);
void server_add_attributes(struct fuse_lowlevel_ops *ops);
void server_add_listing(struct fuse_lowlevel_ops *ops);
void server_add_opening(struct fuse_lowlevel_ops *ops);
void server_add_data(struct fuse_lowlevel_ops *ops);

/* It is not if the directory has just been both listed and changed. */
bool server_is_listing_worth_caching(struct server *server, fuse_ino_t ino);

static inline struct server *server_of(fuse_req_t request)
{
	return fuse_req_userdata(request);
}

static inline struct volume *volume_of(fuse_req_t request)
{
	return server_of(request)->volume;
}

static inline struct handle *handle_of(const struct fuse_file_info *info)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return (struct handle *)(uintptr_t)info->fh;
}

/* `err` is 0 or a negative errno, from a call about inode `ino`. */
void server_reply(fuse_req_t request, fuse_ino_t ino, int64_t err);

/*
 * Commits if `is_sync` and the change succeeded. `done` is the change's result.
 * Returns that, or the error of the commit.
 */
int64_t server_sync_if(fuse_req_t request, bool is_sync, int64_t done);

/* The same for a change to names or attributes, under `-o dirsync`. */
int server_dirsync(fuse_req_t request, int err);

/*
 * Tells the kernel that an inode's attributes have changed. That notification
 * locks no page, so it cannot deadlock.
 */
void server_expire_attributes(struct server *server, fuse_ino_t ino);

/*
 * Whether the file has setgid, and the caller is neither in its group nor root
 * with CAP_FSETID. The kernel knows, but libfuse does not pass that on.
 */
bool server_is_outsider(fuse_req_t request, const struct stat *file);

struct fuse_entry_param server_entry(fuse_req_t request,
				     const struct stat *status);

/* Returns the mode, umask and owner for a new inode of the calling process. */
struct new_file server_new_file(fuse_req_t request, mode_t mode);

#endif
