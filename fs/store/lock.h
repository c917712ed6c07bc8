/*
 * One writer, or any number of readers. The directory's own lock cannot be
 * deleted by mistake; the lock file's reaches other hosts, and its text tells
 * whoever is refused who the writer is.
 */
#ifndef FS_STORE_LOCK_H
#define FS_STORE_LOCK_H

#include "fs/store/store.h"

/* The purpose of whoever makes a store. */
#define LOCK_FOR_CREATING "init"

/* Locks `store->dir_fd` and sets `store->lock_fd`. Closing both unlocks. */
int lock_take(struct store *store, const char *purpose, struct why *why);

/* Tells others that the holder is finishing, and is worth waiting for. */
void lock_announce_closing(struct store *store);

/* Whether anyone is reading or writing the store in `dir_fd` right now. */
bool lock_is_held(int dir_fd);

/* Whether the lock file is missing, blank, or was last taken for `purpose`. */
bool lock_is_left_by(int dir_fd, const char *purpose);

/* Whether its last writer has neither begun to close, nor only made it. */
bool lock_looks_held(int dir_fd);

struct lock_holder {
	char text[256]; /* empty if no writer has said who it is */
};

void lock_read_holder(const char *store_path, struct lock_holder *out);

bool lock_has_writer(const char *store_path);

/* Waits until `holder` has let go. False if it shows no sign of doing so. */
bool lock_wait_for(const char *store_path, const struct lock_holder *holder);

/* Only for a few seconds: nothing tells one that leaves from one that stays. */
void lock_wait_for_readers(const char *store_path);

#endif
