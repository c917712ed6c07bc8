/*
 * Checks a pack that is in memory against the runs that a database has in it.
 */
#ifndef FS_BACKUP_PACK_CHECK_H
#define FS_BACKUP_PACK_CHECK_H

#include <pthread.h>

#include "fs/backup/dest.h"
#include "fs/verify/checks.h"

/* Any number of threads may share one. */
struct pack_checker {
	struct codec *codec;
	pthread_mutex_t lock; /* guards the rest */
	struct meta_db *db;
	struct array bad; /* of struct bad_run, from all the packs checked */
	uint64_t bad_pages;
};

/* `db` is borrowed. Close the checker even if this fails. */
int pack_checker_open(struct pack_checker *checker, struct meta_db *db);
void pack_checker_close(struct pack_checker *checker);

/*
 * Decodes every live page of pack `id`, and overwrites those that fail with
 * zeros. Returns how many failed, or a negative errno.
 */
int pack_check(struct pack_checker *checker, uint64_t id, struct data *pack);

/*
 * Adds to the array `damaged` the ranges of files that map the bad pages. The
 * pages that a repair gave up are in no pack, and count as bad from here on.
 */
int pack_checker_name_files(struct pack_checker *checker,
			    struct job_progress *progress, json_t *damaged);

#endif
