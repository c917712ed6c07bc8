/* Directory entries: the database's rows, overlaid with what has changed. */
#ifndef FS_VOLUME_ENTRIES_H
#define FS_VOLUME_ENTRIES_H

#include "fs/volume/state.h"

/*
 * Returns -ENOENT if there is no such name. It may miss, and may drop the lock
 * even if it succeeds: the kernel caches names, so this does not.
 */
int entry_find(struct volume *volume, uint64_t parent, const char *name,
	       uint64_t *ino_out);

/*
 * Caches the name, present or not, so that entry_set() cannot fail. May miss.
 */
int entry_stage(struct volume *volume, uint64_t parent, const char *name,
		struct entry **out);

/*
 * Makes the entry name `inode`, or nothing if that is NULL, and updates the
 * directory's size, link count and times.
 */
void entry_set(struct volume *volume, struct inode *directory,
	       struct entry *entry, const struct inode *inode);

/* Returns how many entries after `cookie` it put in `out`. Drops the lock. */
int entries_list(struct volume *volume, uint64_t directory, uint64_t cookie,
		 struct meta_dirent *out, int capacity);

void entry_to_row(const struct entry *entry, struct meta_dirent *out);

#endif
