/* The steps of a repair, for the files behind fs/verify/repair.h. */
#ifndef FS_VERIFY_REPAIR_STEPS_H
#define FS_VERIFY_REPAIR_STEPS_H

#include "fs/verify/checks.h"
#include "meta/remains.h"

/*
 * A candidate source for the new database. It is one version of the metadata,
 * or what is left of that, in a scratch directory.
 */
struct candidate {
	struct meta *meta; /* read-only; NULL if nothing is left */
	int dir_fd;
	struct remains remains;
	uint64_t commit;      /* 0 if it is not known */
	uint64_t newest_pack; /* the last pack on disk that it knows */
	bool is_copy;
	bool may_be_mixed; /* its pages may come from two commits */
};

/* The database, the copy at its last seal, and the copy before any damage. */
enum {
	CANDIDATE_DATABASE,
	CANDIDATE_COPY,
	CANDIDATE_EARLY_COPY,
	CANDIDATES_MAX
};

/* What the new database is made from. */
struct source {
	struct candidate candidates[CANDIDATES_MAX];
	/* The candidates that could be read, the newest first. */
	struct candidate *order[CANDIDATES_MAX];
	size_t count;
	uint64_t last_commit;	/* the highest in any file of the store */
	bool rolled_back;	/* there may be commits after the newest */
	const char *unreadable; /* a file that the host could not read whole */
};

/*
 * Gathers the candidates in the empty directory `scratch_fd`. The directory
 * `new_fd` holds an empty database. Returns -EUCLEAN if there is no candidate.
 * Call repair_close_source() even after a failure.
 */
int repair_find_source(const struct check *check, int scratch_fd, int new_fd,
		       struct source *out);
void repair_close_source(struct source *source);

/* Makes an empty database and its copy in the empty directory `dir_fd`. */
int repair_create(const struct store *store, int dir_fd);

/*
 * Fills the database that repair_create() made, at a commit after the last one,
 * and notes in the findings what it had to give up. Returns -EUCLEAN if no row
 * could be saved.
 */
int repair_rebuild(const struct check *check, const struct source *source,
		   int dir_fd);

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
