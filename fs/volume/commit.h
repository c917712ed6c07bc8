/*
 * Commits and checkpoints. The baton is the right to use the writing
 * connection, to sync and seal packs, and to write the superblock. One thread
 * holds it at a time, and keeps it while it drops the lock for I/O. Any thread
 * that needs a commit takes the baton and makes the commit itself.
 *
 * A commit that fails for a passing reason keeps its closing epoch, and the
 * next one starts by finishing that. Any other failure latches the volume.
 */
#ifndef FS_VOLUME_COMMIT_H
#define FS_VOLUME_COMMIT_H

#include "fs/volume/state.h"

/* What the database was like when the baton was last dropped. */
struct last_commit {
	uint64_t epoch;
	struct meta_counters counters;
	uint64_t dead_bytes, database_bytes;
	uint64_t wal_bytes; /* committed since the last checkpoint */
	int err; /* why the try after it failed; that try will be repeated */
};

/* These two set the committer up. The first returns NULL without memory. */
struct committer *committer_new(void);
void commit_note_opened(struct volume *volume);

/* The thread that commits on a timer. Wake it once the volume is stopping. */
void *commit_thread(void *volume);
void commit_wake_thread(struct volume *volume);

const struct last_commit *commit_last(const struct volume *volume);

/* Whether a commit is under way, or has been asked for. */
bool commit_is_imminent(const struct volume *volume);

/* Whether this thread holds the baton. It is meant for assertions. */
bool commit_has_baton(const struct volume *volume);

/*
 * The first counts an object that joins `epoch`, and the second a stored page
 * that a slot has given up. Either may start a commit.
 */
void commit_count(struct volume *volume, struct epoch *epoch, uint32_t bytes);
void commit_count_freed(struct volume *volume);

/* Whether anything that was admitted is yet to be committed. */
bool commit_has_changes(const struct volume *volume);

/* Whether the last commit failed, or the open epoch can take no more. */
bool commit_is_behind(const struct volume *volume);

/* The rest may drop the lock. */

/* Waits until the open epoch is small enough to take a change. */
int commit_throttle(struct volume *volume);

/* Makes every change so far durable. */
int commit_all(struct volume *volume);

/* Does the same, but writes a transaction even if nothing has changed. */
int commit_force(struct volume *volume);

void commit_take_baton(struct volume *volume);

/* Also brings commit_last() up to date with what the holder has committed. */
void commit_drop_baton(struct volume *volume);

/* Needs the baton. Returns -EBUSY while a view is frozen. */
int commit_checkpoint(struct volume *volume, enum meta_checkpoint how);

/* The same, but only if the WAL has grown enough to call for one. */
int commit_checkpoint_if_due(struct volume *volume);

/*
 * Holds `reader` to the present commit, which stops checkpoints. On success,
 * commit_thaw() must follow once the reader is closed.
 */
int commit_freeze(struct volume *volume, struct meta_db *reader);
void commit_thaw(struct volume *volume);

#endif
