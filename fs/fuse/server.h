/*
 * What the request handlers share. Each translates, calls the volume, and
 * replies once. The kernel checks permissions.
 */
#ifndef FS_FUSE_SERVER_H
#define FS_FUSE_SERVER_H

#include "fs/admin/channel.h"
#include "fs/core/files.h"
#include "fs/fuse/handles.h"
#include "fs/fuse/loop.h"

/* Every change comes through the kernel, so its caches need never expire. */
#define CACHE_SECONDS (365 * 24 * 3600.0)

struct server {
	struct volume *volume;
	struct channel *channel;
	struct fuse_session *session;
	struct loop *loop;
	struct handles handles;
	bool is_sync; /* mounted so */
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
 * Not empty, yet with no blocks. tar takes that for a file of zeros, so the
 * kernel must not remember it: a shared mapping changes it without a word.
 */
static inline bool is_all_hole(const struct stat *status)
{
	return S_ISREG(status->st_mode) && status->st_size &&
	       !status->st_blocks;
}

static inline double status_seconds(const struct stat *status)
{
	return is_all_hole(status) ? 0 : CACHE_SECONDS;
}

struct fuse_entry_param server_entry(const struct stat *status);

/* The caller's part in a new inode. */
struct new_file server_new_file(fuse_req_t request, mode_t mode);

#endif
