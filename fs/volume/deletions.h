/*
 * The deletions that wait for a hold to end.
 *
 * The kernel lets go of a deleted file with FORGET, which it sends after
 * unlink(2) or the last close(2) has returned. Later requests may overtake it,
 * so a write can arrive before the space that was freed for it. Nothing tells
 * such a hold from that of a program that still uses the file, so a deletion is
 * expected only for a while after each unlink and close.
 */
#ifndef FS_VOLUME_DELETIONS_H
#define FS_VOLUME_DELETIONS_H

#include "fs/volume/state.h"

/* These need the volume's lock, and keep it. */

void deletion_expect(struct volume *volume, uint64_t ino);

/* Call this once the inode is deleted, or left to the sweep. */
void deletion_end(struct volume *volume, uint64_t ino);

/* Whether one that has not ended was last expected after `since_ns`. */
bool deletion_is_expected(struct volume *volume, int64_t since_ns);

#endif
