/*
 * A store's health record: the errors that nobody has dealt with, the last full
 * verify and the last backup. It has a file of its own and of a fixed size, so
 * it can be written when the database cannot, and when the disk is full.
 *
 * The same struct also holds changes that are yet to be merged into a record.
 *
 * Invariants:
 *   R1  Nothing in a store depends on the record, so any damage to it is safe.
 *   R2  A reader takes no lock, and sees a whole record or none.
 *
 * Threads: one at a time for each struct; any number for the file.
 * Format:  docs/format.md, "The health record".
 */
#ifndef FS_HEALTH_RECORD_H
#define FS_HEALTH_RECORD_H

#include "base/io.h"

/* These values are stored. */
enum health_kind {
	/* The first ones are about one file or directory. */
	HEALTH_READ = 1, /* its data could not be read */
	HEALTH_REQUEST,	 /* a program got EIO for another reason */
	HEALTH_LOST,	 /* pages of a shared mapping were dropped */
	HEALTH_UNSAVED,	 /* it had changes when commits ended */
	HEALTH_DAMAGED,	 /* verify or backup found bad pages in it */
	/* The rest are about the store. */
	HEALTH_FAILED,	  /* a write or a sync ended all commits */
	HEALTH_STORE,	  /* damage was met in no particular file */
	HEALTH_STRUCTURE, /* verify found that it needs repair */
	HEALTH_RECORD,	  /* this record was damaged */
	HEALTH_KIND_END
};

enum {
	HEALTH_ERRORS_MAX = 64,
	HEALTH_DEST_BYTES = 1024,
	HEALTH_PATHS_BYTES = 12760,
};

struct health_error {
	uint64_t ino; /* 0 if it is about the store, or known by its path */
	uint64_t count;
	int64_t first_s, last_s;
	uint16_t kind, code;  /* `code` is an errno, or 0 */
	uint16_t path_at;     /* in `paths`; 0 if it has none */
	uint16_t is_searched; /* its path has been looked for */
};

/* Empty when zeroed. A time is in seconds since 1970, and 0 means never. */
struct health_record {
	int64_t verify_s, backup_s;
	uint64_t unlisted; /* errors that found no room */
	uint16_t error_count, paths_bytes;
	uint16_t was_clean; /* at `verify_s` */
	uint16_t clears;    /* as a change, it first drops all earlier errors */
	char dest[HEALTH_DEST_BYTES];
	struct health_error errors[HEALTH_ERRORS_MAX];
	char paths[HEALTH_PATHS_BYTES];
};

/*
 * Counts an error that happened now. `path` starts at the root of the volume,
 * and may be NULL. Returns whether the record now lists one more error.
 */
bool health_note(struct health_record *record, enum health_kind kind,
		 uint64_t ino, int code, const char *path);

/* Gives every error of `ino` its path, which is NULL if it has none. */
void health_name(struct health_record *record, uint64_t ino, const char *path);

/* Returns NULL if the error has no path. */
const char *health_path(const struct health_record *record,
			const struct health_error *error);

/* How many times errors have happened. */
uint64_t health_total(const struct health_record *record);

/* An error of `changes` with a count of 0 only lends its path. */
void health_merge(struct health_record *record,
		  const struct health_record *changes);

/*
 * Reads the record of the store in `dir_fd`. A missing one is empty, and a
 * damaged one has just a HEALTH_RECORD error. Fails if it may not be read, or
 * for lack of descriptors or memory.
 */
int health_file_read(int dir_fd, struct health_record *out);

/*
 * Merges `changes` into that record durably, and makes the file if need be.
 * `room` may be NULL.
 */
int health_file_update(int dir_fd, const struct health_record *changes,
		       const struct io_room *room);

/*
 * Makes sure that the file has its blocks, so that a full disk is no obstacle.
 */
int health_file_prepare(int dir_fd, const struct io_room *room);

#endif
