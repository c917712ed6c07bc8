/*
 * What the request handlers share. Each translates, calls the volume, and
 * replies once. The kernel checks permissions.
 *
 * No handler changes a page behind the kernel's back, or waits on the kernel
 * for anything that the kernel may be waiting on the daemon for. A thread that
 * waited for a page's lock would outlive SIGKILL, and keep the mount hanging.
 * So only two notifications are sent, and each says why it cannot wait.
 */
#ifndef FS_FUSE_SERVER_H
#define FS_FUSE_SERVER_H

#include "fs/files/files.h"
#include "fs/fuse/cached.h"
#include "fs/fuse/handles.h"
#include "fs/fuse/loop.h"
#include "fs/fuse/writeback.h"
#include "fs/job/channel.h"

/* Every change comes through the kernel, so its caches need never expire. */
#define CACHE_SECONDS (365 * 24 * 3600.0)

struct server {
	struct volume *volume;
	struct channel *channel;
	struct fuse_session *session;
	struct loop *loop;
	struct handles handles;
	struct cached cached;
	struct writeback writeback;
	uint32_t generation;	  /* of every inode but the root */
	bool is_sync, is_dirsync; /* mounted so */
	atomic_bool is_answering_init;
	atomic_bool kernel_pads_pages;	/* with zeros, when given part of one */
	_Atomic int64_t quiet_until_ns; /* damage is logged now and then */
};

/* The session's user data is a server. */
struct fuse_lowlevel_ops server_operations(void);

/* Each file adds its handlers. */
void server_add_names(struct fuse_lowlevel_ops *ops);
void server_add_attributes(struct fuse_lowlevel_ops *ops);
void server_add_listing(struct fuse_lowlevel_ops *ops);
void server_add_opening(struct fuse_lowlevel_ops *ops);
void server_add_data(struct fuse_lowlevel_ops *ops);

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
 * Commits if `is_sync`. Returns `done`, the result of a change, or why that
 * could not be committed.
 */
int64_t server_sync_if(fuse_req_t request, bool is_sync, int64_t done);

/* The same for a change to names or attributes, under `-o dirsync`. */
int server_dirsync(fuse_req_t request, int err);

struct fuse_entry_param server_entry(fuse_req_t request,
				     const struct stat *status);

/* The caller's part in a new inode. */
struct new_file server_new_file(fuse_req_t request, mode_t mode);

#endif
