/* What the rest of fs/backup knows of a view. */
#ifndef FS_BACKUP_VIEW_STATE_H
#define FS_BACKUP_VIEW_STATE_H

#include "fs/backup/database.h"
#include "fs/backup/view.h"
#include "fs/remote/remote.h"

struct backup_view {
	struct objects *objects;
	bool is_mounted; /* and so it owns `objects` */
	struct manifest manifest;
	struct catalog catalog;
	struct scratch scratch;
	bool has_damaged_metadata;
	struct store store;
	_Atomic int64_t logged_s;

	/* After DEST itself has failed a read, a command's later reads fail at
	 * once. */
	atomic_int failure;
	struct why failure_why; /* read it only once the readers are done */
};

/*
 * Fetches a backup's catalog. Returns -EUCLEAN if that is damaged, and
 * -EPROTONOSUPPORT if the store has a newer format than this program reads.
 */
int view_fetch_catalog(const struct dest *dest, const struct manifest *manifest,
		       struct catalog *out);

/* Opens a view that borrows `dest->objects` and heeds its `stop`. If `*out` is
 * set, close it, even after a failure. */
int view_open(const struct dest *dest, const struct manifest *manifest,
	      struct backup_view **out);

/*
 * Opens the tables, for use without a volume. -EUCLEAN if they are too damaged.
 */
int view_open_tables(struct backup_view *view, struct meta_db **out);

/*
 * Adds to the array `damaged` the ranges of files that cannot be read from
 * these packs, or that a repair gave up. `ids` is an array of uint64_t.
 */
int view_name_damage(const struct dest *dest, const struct manifest *manifest,
		     const struct array *ids, json_t *damaged);

#endif
