/* Writes an epoch's changes as rows of the database. */
#ifndef FS_VOLUME_RECORD_H
#define FS_VOLUME_RECORD_H

#include "fs/volume/state.h"

/* Fills `epoch->copies`. Its commit will show the tree as it is now. */
int record_freeze(struct epoch *epoch);

/* The stored runs whose rows a transaction has changed. Starts zeroed. */
struct touched_runs {
	uint64_t *ids; /* the caller frees it, whatever the result */
	size_t count, capacity;
};

/*
 * Without the lock, in a transaction: writes a frozen epoch whose pages are
 * all encoded, and whose packs have rows.
 */
int record_write(struct meta_db *db, const struct epoch *epoch,
		 struct touched_runs *touched);

#endif
