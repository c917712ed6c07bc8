/*
 * A store has one writer, or any number of readers. Both its directory and its
 * lock file are locked with flock(2). The lock on the directory cannot be
 * deleted by mistake. The lock on the file also reaches other hosts, and the
 * file's text names the writer for the message of a command that is refused.
 */
#ifndef FS_STORE_LOCK_H
#define FS_STORE_LOCK_H

#include "fs/store/store.h"

/* The `purpose` that is given when a new store is made. */
#define LOCK_FOR_CREATING "init"

/* Locks `store->dir_fd` and sets `store->lock_fd`. Closing both unlocks. */
int lock_take(struct store *store, const char *purpose, struct why *why);

/*
 * These turn a reader's lock into a writer's, and back. At no moment can
 * another writer get in. If the first fails, the caller is still a reader.
 */
int lock_make_exclusive(struct store *store, const char *purpose,
			struct why *why);
void lock_make_shared(struct store *store);

/* Tells others that the holder is finishing, and is worth waiting for. */
void lock_announce_closing(struct store *store);

/* Whether anyone is reading or writing the store in `dir_fd` right now. */
bool lock_is_held(int dir_fd);

/* Whether the lock file is missing, blank, or was last taken for `purpose`. */
bool lock_is_left_by(int dir_fd, const char *purpose);

/*
 * Whether the lock file's text says that a writer is at work: its last writer
 * did more than create the store, and has not begun to close it.
 */
bool lock_looks_held(int dir_fd);

struct lock_holder {
	char text[256]; /* empty if no writer has said who it is */
};

void lock_read_holder(const char *store_path, struct lock_holder *out);

bool lock_has_writer(const char *store_path);

/* Waits for `holder` to unlock. Returns false if it never starts to close. */
bool lock_wait_for(const char *store_path, const struct lock_holder *holder);

/*
 * Waits for readers to unlock, but only for a few seconds, because a reader
 * cannot announce that it is closing.
 */
void lock_wait_for_readers(const char *store_path);

#endif
