/* Finding, making, linking and removing names. */
#include "fs/files/names.h"

#include <stdlib.h>
#include <string.h>

#include "fs/files/acl.h"
#include "fs/files/policy.h"
#include "fs/volume/entries.h"
#include "fs/volume/inodes.h"
#include "fs/volume/space.h"

static int get_directory(struct volume *volume, uint64_t ino,
			 struct inode **out)
{
	int err = inode_get(volume, ino, out);

	if (!err && !S_ISDIR((*out)->row.mode))
		return -ENOTDIR;
	if (!err && !(*out)->row.nlink)
		return -ENOENT;
	return err;
}

/* Gets the inode of a directory entry. If it is missing, that is damage. */
static int get_named(struct volume *volume, uint64_t ino, struct inode **out)
{
	int err = inode_get(volume, ino, out);

	return err == -ESTALE ? -EIO : err;
}

/* May miss. */
static int find_number(struct volume *volume, uint64_t parent, const char *name,
		       uint64_t *ino_out)
{
	struct inode *directory;
	int err = get_directory(volume, parent, &directory);

	if (err)
		return err;
	if (strcmp(name, "..") != 0)
		return entry_find(volume, parent, name, ino_out);
	*ino_out = directory->row.parent;
	return 0;
}

/*
 * The lock may be dropped between finding the name and its inode, and the file
 * deleted meanwhile. Inode numbers are never reused, so it is damage only if
 * the name still has the same number afterwards.
 */
static int lookup(struct volume *volume, uint64_t parent, const char *name,
		  struct inode **out)
{
	if (!strcmp(name, "."))
		return RETRY_ON_MISS(inode_get(volume, parent, out));

	for (uint64_t ino, gone_ino = 0;; gone_ino = ino) {
		int err =
			RETRY_ON_MISS(find_number(volume, parent, name, &ino));

		if (err)
			return err;
		if (ino == gone_ino)
			return -EIO;
		err = RETRY_ON_MISS(inode_get(volume, ino, out));
		if (err != -ESTALE)
			return err;
	}
}

int files_lookup(struct volume *volume, uint64_t parent, const char *name,
		 struct stat *out)
{
	struct inode *inode;

	volume_enter(volume);
	int err = lookup(volume, parent, name, &inode);
	if (!err)
		inode_stat(volume, inode, out);
	return volume_leave(volume, err);
}

int name_stage(struct volume *volume, uint64_t parent, const char *text,
	       struct name *out)
{
	int err = get_directory(volume, parent, &out->directory);

	out->inode = NULL;
	if (!err)
		err = entry_stage(volume, parent, text, &out->entry);
	if (!err && out->entry->ino)
		err = get_named(volume, out->entry->ino, &out->inode);
	return err;
}

static int check_new_file(const struct new_file *file)
{
	mode_t mode = file->mode;

	if (S_ISLNK(mode) && !file->target[0])
		return -ENOENT;
	if (S_ISLNK(mode))
		return strlen(file->target) > TARGET_BYTES_MAX ? -ENAMETOOLONG
							       : 0;

	bool is_known_type = S_ISREG(mode) || S_ISDIR(mode) || S_ISCHR(mode) ||
			     S_ISBLK(mode) || S_ISFIFO(mode) || S_ISSOCK(mode);
	return is_known_type ? 0 : -EINVAL;
}

int name_new_inode(const struct inode *directory, const struct new_file *file,
		   struct inode **out)
{
	const struct meta_inode *parent = &directory->row;
	int err = check_new_file(file);
	struct inode *inode = err ? NULL : calloc(1, sizeof(*inode));

	if (!inode)
		return err ? err : -ENOMEM;

	struct meta_inode *row = &inode->row;
	row->mode = file->mode & (S_IFMT | ALLPERMS);
	row->nlink = 1;
	row->uid = file->uid;
	row->gid = parent->mode & S_ISGID ? parent->gid : file->gid;
	if (S_ISCHR(row->mode) || S_ISBLK(row->mode))
		row->rdev = file->rdev;
	if (S_ISDIR(row->mode)) {
		row->mode |= parent->mode & S_ISGID;
		row->nlink = 2;
		row->parent = parent->ino;
	}
	if (S_ISLNK(row->mode)) {
		row->size = strlen(file->target);
		err = blob_copy(&row->target, file->target, row->size);
	}
	if (!err)
		err = acl_inherit(parent, row, file->umask);
	if (!err)
		err = policy_inherit(parent, row);
	if (err) {
		meta_inode_release(row);
		free(inode);
		return err;
	}
	*out = inode;
	return 0;
}

static int make_named(struct volume *volume, uint64_t parent, const char *text,
		      const struct new_file *file, struct inode **out)
{
	struct name name;
	int err = name_stage(volume, parent, text, &name);

	if (!err)
		err = name.inode ? -EEXIST
				 : name_new_inode(name.directory, file, out);
	if (err)
		return err;
	inode_add(volume, *out);
	entry_set(volume, name.directory, name.entry, *out);
	return 0;
}

static int make_unnamed(struct volume *volume, uint64_t parent,
			const struct new_file *file, struct inode **out)
{
	struct inode *directory;
	int err = S_ISDIR(file->mode)
			  ? -EINVAL
			  : get_directory(volume, parent, &directory);

	if (!err)
		err = name_new_inode(directory, file, out);
	if (err)
		return err;
	(*out)->row.nlink = 0;
	inode_add(volume, *out);
	err = inode_hold(volume, (*out)->row.ino);
	inode_orphan(volume, *out);
	return err;
}

static int make(struct volume *volume, uint64_t parent, const char *name,
		const struct new_file *file, struct stat *out)
{
	struct inode *inode;
	int err = space_admit(volume, NEED_TO_GROW);

	if (!err)
		err = name ? make_named(volume, parent, name, file, &inode)
			   : make_unnamed(volume, parent, file, &inode);
	if (!err)
		inode_stat(volume, inode, out);
	return err;
}

int files_make(struct volume *volume, uint64_t parent, const char *name,
	       const struct new_file *file, struct stat *out)
{
	volume_enter(volume);
	return volume_leave(
		volume, RETRY_ON_MISS(make(volume, parent, name, file, out)));
}

static int check_linkable(struct volume *volume, const struct meta_inode *row)
{
	if (S_ISDIR(row->mode))
		return -EPERM;
	if (!row->nlink && !inode_is_held(volume, row->ino))
		return -ENOENT;
	return row->nlink >= LINKS_MAX ? -EMLINK : 0;
}

static int add_link(struct volume *volume, uint64_t ino, uint64_t parent,
		    const char *name, struct stat *out)
{
	struct inode *inode;
	struct name place;
	int err = space_admit(volume, NEED_TO_GROW);

	if (!err)
		err = inode_get(volume, ino, &inode);
	if (!err)
		err = name_stage(volume, parent, name, &place);
	if (!err)
		err = place.inode ? -EEXIST
				  : check_linkable(volume, &inode->row);
	if (!err) {
		inode->row.nlink++;
		inode_change(volume, inode, STAMP_CTIME);
		entry_set(volume, place.directory, place.entry, inode);
		inode_stat(volume, inode, out);
	}
	return err;
}

int files_link(struct volume *volume, uint64_t ino, uint64_t parent,
	       const char *name, struct stat *out)
{
	volume_enter(volume);
	return volume_leave(volume, RETRY_ON_MISS(add_link(volume, ino, parent,
							   name, out)));
}

int name_check_removable(const struct name *name, bool as_directory)
{
	if (!name->inode)
		return -ENOENT;
	if (!S_ISDIR(name->inode->row.mode))
		return as_directory ? -ENOTDIR : 0;
	if (!as_directory)
		return -EISDIR;
	return name->inode->row.size ? -ENOTEMPTY : 0;
}

void name_drop_link(struct volume *volume, struct inode *inode)
{
	struct meta_inode *row = &inode->row;

	/* A directory loses its "." together with its name. */
	if (S_ISDIR(row->mode))
		row->nlink = 0;
	else if (row->nlink)
		row->nlink--;
	inode_change(volume, inode, STAMP_CTIME);
	if (!row->nlink)
		inode_orphan(volume, inode);
}

static int remove_name(struct volume *volume, uint64_t parent, const char *text,
		       bool as_directory)
{
	struct name name;
	int err = space_admit(volume, NEED_TO_DELETE);

	if (!err)
		err = name_stage(volume, parent, text, &name);
	if (!err)
		err = name_check_removable(&name, as_directory);
	if (!err) {
		entry_set(volume, name.directory, name.entry, NULL);
		name_drop_link(volume, name.inode);
	}
	return err;
}

int files_unlink(struct volume *volume, uint64_t parent, const char *name)
{
	volume_enter(volume);
	return volume_leave(volume, RETRY_ON_MISS(remove_name(volume, parent,
							      name, false)));
}

int files_rmdir(struct volume *volume, uint64_t parent, const char *name)
{
	volume_enter(volume);
	return volume_leave(
		volume, RETRY_ON_MISS(remove_name(volume, parent, name, true)));
}

int files_list(struct volume *volume, uint64_t directory, uint64_t cookie,
	       struct meta_dirent *out, int capacity)
{
	struct inode *inode;

	volume_enter(volume);
	int result = RETRY_ON_MISS(inode_get(volume, directory, &inode));
	if (!result && !S_ISDIR(inode->row.mode))
		result = -ENOTDIR;
	if (!result && inode->row.size)
		result = entries_list(volume, directory, cookie, out, capacity);
	return volume_leave(volume, result);
}
