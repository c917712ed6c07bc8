/*
 * What verify finds and what repair does, gathered for the result.
 * The keys: docs/recovery.md. Threads: one at a time.
 */
#ifndef FS_VERIFY_FINDINGS_H
#define FS_VERIFY_FINDINGS_H

#include "fs/job/job.h"

/* The part of the store that has a problem, which decides how to repair it. */
enum part {
	PART_SUPERBLOCK,
	PART_DATABASE, /* the database file itself */
	PART_COPY,
	PART_TABLES, /* readable rows that contradict one another */
	PART_PACKS,
	PART_STRAY_PACKS,
	PART_COUNT
};

struct findings {
	json_t *damaged, *problems, *repaired, *changes;
	json_t *kept; /* the directory that repair set things aside in */
	unsigned counts[PART_COUNT]; /* of problems */
	uint64_t unlisted;	     /* damaged ranges */
	uint64_t files, pages, plain_bytes;
	bool pages_checked, rolled_back;
	bool copy_discarded; /* for lack of room, which is no problem */
	bool gives_up;	     /* the repair loses something, or may */
	bool dry_run;	     /* the changes are only what a repair would do */
};

/* Call findings_release() even if findings_init() fails. */
int findings_init(struct findings *findings);
void findings_release(struct findings *findings);

/* Past the first few of a part, problems are only counted. */
PRINTF_LIKE(3, 4)
int findings_add_problem(struct findings *findings, enum part part,
			 const char *format, ...);
bool findings_have_problems(const struct findings *findings);
void findings_forget_problems(struct findings *findings);

/* Counts the problems so far as repaired, ahead of another check. */
int findings_mark_repaired(struct findings *findings);

int findings_add_change(struct findings *findings, const char *path,
			const char *action);

/* Returns NULL without memory. */
json_t *findings_to_json(const struct findings *findings);

#endif
