/* What the operations on names share. */
#ifndef FS_FILES_NAMES_H
#define FS_FILES_NAMES_H

#include "fs/files/files.h"
#include "fs/volume/state.h"

/* A name in a directory, ready to be changed. */
struct name {
	struct inode *directory;
	struct entry *entry;
	struct inode *inode; /* what it names now, or NULL */
};

/* May miss. */
int name_stage(struct volume *volume, uint64_t parent, const char *text,
	       struct name *out);

/*
 * Allocates an inode to be linked in `directory`. The caller passes it to
 * inode_add(), or frees it.
 */
int name_new_inode(const struct inode *directory, const struct new_file *file,
		   struct inode **out);

/*
 * Returns 0 if the name may be removed or replaced: by rmdir(2) or by a
 * directory if `as_directory`, and otherwise by unlink(2) or by a file.
 */
int name_check_removable(const struct name *name, bool as_directory);

/* Takes one link from an inode whose entry was removed or replaced. */
void name_drop_link(struct volume *volume, struct inode *inode);

#endif
