/* Requests that find, make and remove names. */
#include <stdio.h>

#include "fs/fuse/server.h"

/*
 * The kernel counts each entry that it receives as a reference to the inode,
 * until it sends FORGET. The volume holds the inode for as long.
 */
static void reply_entry(fuse_req_t request, fuse_ino_t parent, int err,
			const struct stat *status)
{
	struct volume *volume = volume_of(request);

	if (!err)
		err = files_hold(volume, status->st_ino);
	if (err) {
		server_reply(request, parent, err);
		return;
	}

	struct fuse_entry_param entry = server_entry(request, status);
	if (fuse_reply_entry(request, &entry))
		files_release(volume, entry.ino, 1);
}

static void do_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	/* A reply with inode 0 lets the kernel cache the missing name. */
	const struct fuse_entry_param missing = { .entry_timeout =
							  CACHE_SECONDS };
	struct stat status;
	int err = files_lookup(volume_of(request), parent, name, &status);

	if (err == -ENOENT)
		fuse_reply_entry(request, &missing);
	else
		reply_entry(request, parent, err, &status);
}

static void forget(struct server *server, fuse_ino_t ino, uint64_t count)
{
	files_release(server->volume, ino, count);
	kernel_cache_forget(&server->kernel_cache, server->volume, ino);
}

static void do_forget(fuse_req_t request, fuse_ino_t ino, uint64_t count)
{
	forget(server_of(request), ino, count);
	fuse_reply_none(request);
}

static void do_forget_multi(fuse_req_t request, size_t count,
			    struct fuse_forget_data *forgets)
{
	for (size_t i = 0; i < count; i++)
		forget(server_of(request), forgets[i].ino, forgets[i].nlookup);
	fuse_reply_none(request);
}

static void make(fuse_req_t request, fuse_ino_t parent, const char *name,
		 const struct new_file *file)
{
	struct stat status;
	int err = files_make(volume_of(request), parent, name, file, &status);

	reply_entry(request, parent, server_dirsync(request, err), &status);
}

static void do_mknod(fuse_req_t request, fuse_ino_t parent, const char *name,
		     mode_t mode, dev_t rdev)
{
	struct new_file file = server_new_file(request, mode);

	file.rdev = rdev;
	make(request, parent, name, &file);
}

static void do_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name,
		     mode_t mode)
{
	do_mknod(request, parent, name, S_IFDIR | (mode & ALLPERMS), 0);
}

static void do_symlink(fuse_req_t request, const char *target,
		       fuse_ino_t parent, const char *name)
{
	struct new_file file = server_new_file(request, S_IFLNK | ACCESSPERMS);

	file.target = target;
	make(request, parent, name, &file);
}

static void do_link(fuse_req_t request, fuse_ino_t ino, fuse_ino_t parent,
		    const char *name)
{
	struct stat status;
	int err = files_link(volume_of(request), ino, parent, name, &status);

	reply_entry(request, parent, server_dirsync(request, err), &status);
}

static void do_unlink(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	int err = files_unlink(volume_of(request), parent, name);

	server_reply(request, parent, server_dirsync(request, err));
}

static void do_rmdir(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	int err = files_rmdir(volume_of(request), parent, name);

	server_reply(request, parent, server_dirsync(request, err));
}

/*
 * The kernel keeps the cached listing of a directory that has moved, although
 * its ".." is now wrong. The next OPENDIR drops that listing.
 */
static void note_move(struct server *server, fuse_ino_t parent,
		      const char *name)
{
	struct stat status;

	if (!files_lookup(server->volume, parent, name, &status) &&
	    S_ISDIR(status.st_mode))
		kernel_cache_note_move(&server->kernel_cache, status.st_ino);
}

static void do_rename(fuse_req_t request, fuse_ino_t from_parent,
		      const char *from_name, fuse_ino_t to_parent,
		      const char *to_name, unsigned flags)
{
	const struct fuse_ctx *caller = fuse_req_ctx(request);
	struct rename rename = { .from_parent = from_parent,
				 .to_parent = to_parent,
				 .from_name = from_name,
				 .to_name = to_name,
				 .flags = flags,
				 .uid = caller->uid,
				 .gid = caller->gid };
	int err = files_rename(volume_of(request), &rename);

	if (!err && from_parent != to_parent) {
		note_move(server_of(request), to_parent, to_name);
		if (flags & RENAME_EXCHANGE)
			note_move(server_of(request), from_parent, from_name);
	}
	server_reply(request, from_parent, server_dirsync(request, err));
}

void server_add_names(struct fuse_lowlevel_ops *ops)
{
	ops->lookup = do_lookup;
	ops->forget = do_forget;
	ops->forget_multi = do_forget_multi;
	ops->mknod = do_mknod;
	ops->mkdir = do_mkdir;
	ops->symlink = do_symlink;
	ops->link = do_link;
	ops->unlink = do_unlink;
	ops->rmdir = do_rmdir;
	ops->rename = do_rename;
}
