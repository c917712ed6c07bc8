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

int name_stage(struct volume *volume, uint64_t parent, const char *text,
	       struct name *out);

/* Makes an inode for `directory`, which must be freed or given a number. */
int name_new_inode(const struct inode *directory, const struct new_file *file,
		   struct inode **out);

/* 0 if the name may go in favour of a directory, or of something else. */
int name_check_removable(const struct name *name, bool as_directory);

/* For an inode whose entry now names something else. */
void name_drop_link(struct volume *volume, struct inode *inode);

#endif
