/* Inodes in memory, and the holds that keep unlinked ones alive. */
#ifndef FS_VOLUME_INODES_H
#define FS_VOLUME_INODES_H

#include "fs/volume/state.h"

/* May miss. Returns -ESTALE for an inode that no longer exists. */
int inode_get(struct volume *volume, uint64_t ino, struct inode **out);

/* The same for a regular file: otherwise -EISDIR or -EINVAL. */
int inode_get_file(struct volume *volume, uint64_t ino, struct inode **out);

/* Takes over a new inode from calloc(), and gives its row a number. */
void inode_add(struct volume *volume, struct inode *inode);

enum { STAMP_CTIME = 1, STAMP_MTIME = 2, STAMP_BOTH = 3 };

/*
 * Puts it in the open epoch. If `stamps` names any times, it sets them to the
 * present, and returns that.
 */
struct timespec inode_change(struct volume *volume, struct inode *inode,
			     unsigned stamps);

/* Takes over `xattrs` and frees the old ones. inode_change() must follow. */
void inode_set_xattrs(struct volume *volume, struct inode *inode,
		      struct blob xattrs);

void inode_stat(struct volume *volume, const struct inode *inode,
		struct stat *out);

int inode_hold(struct volume *volume, uint64_t ino);
void inode_release(struct volume *volume, uint64_t ino, uint64_t holds);
bool inode_is_held(struct volume *volume, uint64_t ino);

/*
 * Call this when an inode loses its last link. It is deleted once nothing holds
 * it. That may drop the lock, so it must be the last part of a change.
 */
void inode_orphan(struct volume *volume, struct inode *inode);

/* Call this when a program closes the inode, since its hold may end next. */
void inode_note_close(struct volume *volume, uint64_t ino);

void inodes_drop_holds(struct volume *volume);

#endif
