/*
 * Removes the pages past a file's end, and inodes with no link and no hold.
 * A large file goes in steps, over many epochs. Its row says so meanwhile, so
 * that the next mount can finish the work after a crash.
 */
#ifndef FS_VOLUME_TRIM_H
#define FS_VOLUME_TRIM_H

#include "fs/volume/space.h"

/*
 * Shrinks a file, whose new last page must already be zero past the new end.
 * trim_begin() must follow.
 */
void trim_to(struct volume *volume, struct inode *inode, uint64_t size);

/*
 * Takes the first step of trimming, and leaves any more to the sweep. It may
 * drop the lock, so it must be the last part of a change.
 */
void trim_begin(struct volume *volume, struct inode *inode);

/*
 * Does the same, as a change of its own, for an inode that has lost its holds.
 */
void trim_orphan(struct volume *volume, uint64_t ino);

/*
 * Admits a change, and gets a regular file that has no pages past its end.
 * May drop the lock.
 */
int trim_get_file(struct volume *volume, uint64_t ino, enum need need,
		  struct inode **out);

/* Has the next step of reclaim look for orphans and half-trimmed files. */
void trim_want_sweep(struct volume *volume);
bool trim_is_sweeping(const struct volume *volume);

/*
 * Takes one step of the sweep, and returns 1 if there may be more to do. Needs
 * the reclaim mutex too.
 */
int trim_sweep(struct volume *volume);

#endif
