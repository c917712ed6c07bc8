/*
 * The steps of verify, which are the same on a mount and off it. None changes
 * the store. Each adds what is wrong to the findings and returns 0; a failure
 * means that it could not look.
 */
#ifndef FS_VERIFY_CHECKS_H
#define FS_VERIFY_CHECKS_H

#include "base/array.h"
#include "fs/verify/findings.h"

struct check {
	const struct store *store;
	struct meta_db *db;
	struct job_progress *progress;
	struct findings *findings;
};

/* How to open the metadata of `store`, or other metadata in `dir_fd`. */
struct meta_options verify_meta_options(const struct store *store, int dir_fd,
					bool read_only);

int verify_superblock(const struct check *check, unsigned bad_slots);

/*
 * The database, its tables, its copy and the packs' files. Beside a writer
 * `db` must be frozen. `copy_is_current` is as meta/meta.h says.
 */
int verify_metadata(const struct check *check, bool copy_is_current);

/*
 * Checks the superblock and the metadata of a store that no volume has open.
 * Sets `check->db`, and leaves `*meta_out` NULL if the database cannot be
 * opened.
 */
int verify_structures(struct check *check, struct meta **meta_out);

/* Parts of verify_metadata(), for a database that has passed meta_audit(). */
int verify_tables(const struct check *check);
int verify_packs(const struct check *check);

/* Visits the packs on disk. A failure ends the walk and is returned. */
typedef int verify_pack_visit(void *arg, uint64_t id);
int verify_each_pack_file(const struct store *store, verify_pack_visit *visit,
			  void *arg);

/* Gives a size of 0 for a pack that is missing. */
int verify_pack_size(const struct store *store, uint64_t id, uint64_t *out);

/* The pages of `run` that lie in the first `bytes` of its pack. */
uint32_t verify_pages_within(const struct meta_run *run, uint64_t bytes);

struct bad_run {
	uint64_t id;
	uint32_t pages; /* a bit for each */
};

/* Decodes every live page, and adds to `bad`, an array of struct bad_run. */
int verify_pages(const struct check *check, struct codec *codec,
		 struct array *bad);

/* Lists up to `limit` ranges of files that map those pages, or lost ones. */
int verify_name_damage(const struct check *check, const struct array *bad,
		       size_t limit);

/*
 * Checks the pages and names the damaged files, for a store that no volume has
 * open.
 */
int verify_contents(const struct check *check, struct codec *codec);

/* record.c */

/* Notes each file of a list such as `findings->damaged`. */
void verify_note_damage(const json_t *damaged, struct health_record *changes);

/*
 * How many errors the record has counted, or UINT64_MAX if that is not known.
 */
uint64_t verify_count_recorded(struct health_log *log);

/*
 * Records what was found. If a full check has found nothing, it clears the
 * errors, unless there are more than the `recorded_before` at its start.
 */
void verify_record(struct health_log *log, const struct findings *findings,
		   bool is_full, uint64_t recorded_before);

#endif
