/*
 * Repair's work on whole files: its scratch directories, and the directory
 * `damaged.N` in which it keeps its inputs.
 */
#ifndef FS_VERIFY_REPAIR_FILES_H
#define FS_VERIFY_REPAIR_FILES_H

#include "fs/verify/checks.h"

/*
 * Copies a file to another directory, unless it is missing. Blocks that the
 * host cannot read in several tries become zeros, and the result is then 1.
 */
int repair_copy_file(int from_dir_fd, int to_dir_fd, const char *name);

/* Removes a scratch directory with all that is in it, unless it is missing. */
int repair_remove_scratch(int dir_fd, const char *name);

/* The directory is made, and named in the findings, when it is first needed. */
struct kept {
	const struct check *check;
	int fd; /* start it at -1 */
};

/* Keeps, durably, one of the store's files that is about to be replaced. */
int kept_add(struct kept *kept, const char *name);

/*
 * Keeps the superblock and the copy, if the findings say that they are damaged.
 */
int kept_add_damaged(struct kept *kept);

/*
 * Links every pack into the directory too. Otherwise reclaim could delete packs
 * that a second attempt at repair needs.
 */
int kept_link_packs(struct kept *kept);

int kept_take_pack(struct kept *kept, uint64_t id);

/*
 * Saves the findings, so that what was given up is on record however the repair
 * ends.
 */
int kept_write_report(struct kept *kept);

void kept_close(struct kept *kept);

#endif
