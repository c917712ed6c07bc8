/* The steps of fs/admin/repair.h that make a new database. */
#ifndef FS_ADMIN_REPAIR_STEPS_H
#define FS_ADMIN_REPAIR_STEPS_H

#include "fs/admin/verify_steps.h"

/* What the new database is made from. */
struct source {
	struct meta *meta;    /* read-only; the caller's to close */
	uint64_t last_commit; /* that any file of the store has heard of */
	bool rolled_back;     /* later commits may have been made */
};

/*
 * Chooses between the database and the copy, which it replays in the empty
 * directory `scratch_fd`. -EUCLEAN if neither can be read at all.
 */
int repair_find_source(const struct check *check, int scratch_fd,
		       struct source *out);

/*
 * Makes a database and its copy in the empty directory `dir_fd`, at a commit
 * after the last. Sets `*lossy` to whether anything had to be given up.
 */
int repair_rebuild(const struct check *check, const struct source *source,
		   int dir_fd, bool *lossy);

/* The state of repair_rebuild(), for the parts below. */
struct rebuild {
	struct check check; /* whose `db` is the new one, in a transaction */
	struct meta_counters *counters;
	bool lossy;
};

/* Applies meta/rules.h. */
int repair_tree(struct rebuild *rebuild);

/* Notes `action` for every name of `inos`, an array of uint64_t. Sorts it. */
int repair_note(struct rebuild *rebuild, struct array *inos,
		const char *action);

#endif
