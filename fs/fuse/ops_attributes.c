/* Requests about an inode's attributes, extended ones included. */
#include <fcntl.h>
#include <linux/xattr.h>
#include <stdlib.h>
#include <string.h>

#include "fs/fuse/holes.h"

static void reply_status(fuse_req_t request, fuse_ino_t ino, int err,
			 struct stat *status)
{
	if (err)
		server_reply(request, ino, err);
	else
		fuse_reply_attr(
			request, status,
			holes_adjust_status(server_of(request), status));
}

static void do_getattr(fuse_req_t request, fuse_ino_t ino,
		       struct fuse_file_info *info)
{
	struct stat status;
	int err = files_stat(volume_of(request), ino, &status);

	(void)info;
	reply_status(request, ino, err, &status);
}

static int resize(struct server *server, fuse_ino_t ino,
		  const struct stat *values, unsigned which, struct stat *out)
{
	/*
	 * truncate(2) comes without a handle. Opening one here keeps a fill
	 * (see handles.h) from running at the same time.
	 */
	struct handle *handle = handle_open(&server->handles, ino, O_WRONLY);
	struct range cut = { values->st_size, FILE_BYTES_MAX };

	if (!handle)
		return -ENOMEM;

	int err = files_stat(server->volume, ino, out);
	bool shrinks = !err && values->st_size < out->st_size;
	if (shrinks)
		kernel_cache_note_zeroing(&server->kernel_cache, ino, cut);
	if (!err)
		err = files_set(server->volume, ino, values, which, out);
	if (!err && shrinks)
		kernel_cache_note_zeroed(&server->kernel_cache, ino, cut);
	handle_close(&server->handles, handle);
	return err;
}

/*
 * A SETATTR with no fields means "clear setuid and setgid". The kernel sends it
 * before a write by a process without CAP_FSETID, and also for chown(-1, -1).
 * It has checked no permission for the second, and the two look the same.
 *
 * So only the owner and root may clear the bits here. For anyone else, a write
 * clears them when the WRITE arrives, and a request that cannot precede a write
 * is refused.
 */
static int set_nothing(fuse_req_t request, fuse_ino_t ino, struct stat *out)
{
	struct server *server = server_of(request);
	uid_t caller = fuse_req_ctx(request)->uid;
	int err = files_stat(server->volume, ino, out);

	if (err)
		return err;

	unsigned which =
		SET_UNPRIVILEGED |
		(server_is_outsider(request, out) ? SET_BY_OUTSIDER : 0);
	if (caller == 0 || caller == out->st_uid)
		return files_set(server->volume, ino, out, which, out);
	if (!mode_privileges(out->st_mode, which))
		return files_set(server->volume, ino, out, 0, out);

	bool may_be_write = handles_of(&server->handles, ino).writable;
	return may_be_write ? 0 : -EPERM;
}

static bool is_outsider(fuse_req_t request, fuse_ino_t ino)
{
	struct stat status;

	return !files_stat(volume_of(request), ino, &status) &&
	       server_is_outsider(request, &status);
}

static void do_setattr(fuse_req_t request, fuse_ino_t ino, struct stat *values,
		       int to_set, struct fuse_file_info *info)
{
	static const int fields[][2] = {
		{ FUSE_SET_ATTR_MODE, SET_MODE },
		{ FUSE_SET_ATTR_UID, SET_UID | SET_UNPRIVILEGED },
		{ FUSE_SET_ATTR_GID, SET_GID | SET_UNPRIVILEGED },
		{ FUSE_SET_ATTR_KILL_SUID, SET_UNPRIVILEGED },
		{ FUSE_SET_ATTR_SIZE, SET_SIZE },
		{ FUSE_SET_ATTR_ATIME, SET_ATIME },
		{ FUSE_SET_ATTR_MTIME, SET_MTIME },
		{ FUSE_SET_ATTR_CTIME, SET_CTIME },
	};
	struct server *server = server_of(request);
	struct stat status;
	unsigned which = 0;
	int err;

	for (size_t i = 0; i < ARRAY_COUNT(fields); i++)
		if (to_set & fields[i][0])
			which |= fields[i][1];
	if (to_set & FUSE_SET_ATTR_ATIME_NOW)
		values->st_atim.tv_nsec = UTIME_NOW;
	if (to_set & FUSE_SET_ATTR_MTIME_NOW)
		values->st_mtim.tv_nsec = UTIME_NOW;
	if (which & SET_UNPRIVILEGED && is_outsider(request, ino))
		which |= SET_BY_OUTSIDER;

	if (which & SET_SIZE)
		err = resize(server, ino, values, which, &status);
	else if (which)
		err = files_set(server->volume, ino, values, which, &status);
	else
		err = set_nothing(request, ino, &status);

	bool is_sync = server->is_dirsync || (info && handle_of(info)->is_sync);
	reply_status(request, ino, (int)server_sync_if(request, is_sync, err),
		     &status);
}

static void do_readlink(fuse_req_t request, fuse_ino_t ino)
{
	char target[TARGET_BYTES_MAX + 1];
	int err = files_readlink(volume_of(request), ino, target);

	if (err) {
		server_reply(request, ino, err);
		return;
	}
	atime_read(server_of(request), ino, NULL);
	fuse_reply_readlink(request, target);
}

/* Frees `bytes`, which is NULL if only the size was asked for. */
static void reply_xattr(fuse_req_t request, fuse_ino_t ino, ssize_t size,
			char *bytes)
{
	if (size < 0)
		server_reply(request, ino, size);
	else if (bytes)
		fuse_reply_buf(request, bytes, size);
	else
		fuse_reply_xattr(request, size);
	free(bytes);
}

static void do_getxattr(fuse_req_t request, fuse_ino_t ino, const char *name,
			size_t capacity)
{
	char *value = capacity ? malloc(capacity) : NULL;

	reply_xattr(request, ino,
		    capacity && !value
			    ? -ENOMEM
			    : files_xattr_get(volume_of(request), ino, name,
					      value, capacity),
		    value);
}

static void do_listxattr(fuse_req_t request, fuse_ino_t ino, size_t capacity)
{
	char *names = capacity ? malloc(capacity) : NULL;
	bool trusted = fuse_req_ctx(request)->uid == 0;

	reply_xattr(request, ino,
		    capacity && !names
			    ? -ENOMEM
			    : files_xattr_list(volume_of(request), ino, trusted,
					       names, capacity),
		    names);
}

/*
 * The kernel lets anyone who may write a file change its "user." attributes,
 * but a policy is for the owner and root alone. The kernel holds the inode's
 * lock during the request, so the owner cannot change in between.
 */
static int check_xattr_owner(fuse_req_t request, fuse_ino_t ino,
			     const char *name)
{
	uid_t uid = fuse_req_ctx(request)->uid;
	struct stat status;

	if (!uid || strcmp(name, POLICY_XATTR) != 0)
		return 0;

	int err = files_stat(volume_of(request), ino, &status);
	return err ?: status.st_uid == uid ? 0 : -EPERM;
}

static void do_setxattr(fuse_req_t request, fuse_ino_t ino, const char *name,
			const char *value, size_t size, int flags)
{
	if (!strcmp(name, XATTR_NAME_POSIX_ACL_ACCESS) &&
	    is_outsider(request, ino))
		flags |= XATTR_CLEARS_SETGID;

	int err = check_xattr_owner(request, ino, name);
	if (!err)
		err = files_xattr_set(volume_of(request), ino, name, value,
				      size, flags);
	server_reply(request, ino, server_dirsync(request, err));
}

static void do_removexattr(fuse_req_t request, fuse_ino_t ino, const char *name)
{
	int err = check_xattr_owner(request, ino, name);

	if (!err)
		err = files_xattr_remove(volume_of(request), ino, name);
	server_reply(request, ino, server_dirsync(request, err));
}

void server_add_attributes(struct fuse_lowlevel_ops *ops)
{
	ops->getattr = do_getattr;
	ops->setattr = do_setattr;
	ops->readlink = do_readlink;
	ops->getxattr = do_getxattr;
	ops->listxattr = do_listxattr;
	ops->setxattr = do_setxattr;
	ops->removexattr = do_removexattr;
}
