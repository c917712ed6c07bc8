/*
 * Opens and locks a store's directory, and reads and writes its superblock.
 *
 * The superblock holds the label twice. Updates alternate between the slots,
 * so a torn or damaged one leaves the other, which is at worst a little older.
 *
 * Threads: one at a time changes a store; its fields may be read by any.
 * Format:  docs/format.md, "The superblock".
 */
#ifndef FS_STORE_STORE_H
#define FS_STORE_STORE_H

#include <stdbool.h>
#include <stddef.h>

#include "base/label.h"
#include "base/log.h"

struct store_options {
	/* A word such as "mount", which a command that is refused will show. */
	const char *purpose;
	bool read_only; /* shares the store with other readers */
	bool refuse_network;
	/* Takes the label from the metadata copy if the superblock has none. */
	bool salvage;
};

struct store {
	char *path; /* absolute */
	int dir_fd, packs_fd, lock_fd;
	/* If this is set, packs are read from it and not from `packs_fd`. */
	struct pack_source *pack_source;
	bool read_only;
	struct label label;
	unsigned bad_slots; /* a bit for each unreadable superblock slot */
	unsigned next_slot;
};

/*
 * Locks a missing or empty directory and gives it a new identity, with no
 * features. It is no store until store_write_superblock(), which the caller
 * does last. What an earlier attempt left counts as empty. Refuses a place
 * inside another store.
 */
int store_create(const char *path, struct store **out, struct why *why);

/* The same, but keeps the packs that an earlier attempt left. */
int store_create_or_resume(const char *path, struct store **out,
			   struct why *why);

/* Whether this program is too old to read a store with this identity. */
bool store_identity_is_newer(const struct store_identity *identity);

/* Empties the directory again, if what followed store_create() has failed. */
void store_unmake(struct store *store);

/*
 * Returns -EBUSY for a store that is in use and -EUCLEAN for one that needs
 * repair, and then changes nothing. It waits for a process that is closing the
 * store.
 */
int store_open(const char *path, const struct store_options *options,
	       struct store **out, struct why *why);

/* Makes a store that was opened read-only writable, as `options` would. */
int store_make_writable(struct store *store,
			const struct store_options *options, struct why *why);

/* These say whether a directory has a store's label. They take no lock. */
bool store_is_at(int dir_fd);
bool store_peek(int dir_fd, struct label *out);

/*
 * Finds the innermost store that is or contains an absolute, resolved path,
 * whose last components need not exist. Returns the length of that store's
 * path, or 0 if there is none.
 */
size_t store_find_enclosing(const char *real_path);

/* -EPERM if `fd` is on a network filesystem. `path` is for the message. */
int store_refuse_network(int fd, const char *path, struct why *why);

/* Unlocks the store and frees it. Accepts NULL. */
void store_close(struct store *store);

/* Reads the superblock again, and returns what `bad_slots` would now be. */
unsigned store_find_bad_slots(const struct store *store);

/* Writes both slots from `store->label`, durably. */
int store_write_superblock(struct store *store);

/*
 * Adds incompatible features, durably. The store must be sound, and open for
 * writing by nobody but the caller, with no volume on it.
 */
int store_add_features(struct store *store, uint64_t features);

/* Records, durably, that the database must hold at least `commit`. */
int store_mark_durable(struct store *store, uint64_t commit);

/* Says that the store needs `verify --repair`, and returns -EUCLEAN. */
int store_needs_repair(const char *path, const char *cause, struct why *why);

#endif
