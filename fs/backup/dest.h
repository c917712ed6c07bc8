/*
 * DEST, the place that holds backups, and the data objects in it. A data object
 * is a pack, a bundle of metadata or a catalog, and is named by its hash.
 * Format: docs/format.md, "Backups".
 *
 * Errors: every failure fills the `why` of the struct dest that was passed.
 */
#ifndef FS_BACKUP_DEST_H
#define FS_BACKUP_DEST_H

#include "fs/job/job.h"
#include "fs/objects/objects.h"

enum { BACKUP_FORMAT_VERSION = 1 };

#define DATA_FOLDER "data/"
#define MANIFEST_FOLDER "backups/"
#define LOCK_FOLDER "locks/"
#define CONDEMNED_FOLDER "condemned/"

/* One thread's way to DEST. Another thread needs a copy with its own `why`. */
struct dest {
	struct objects *objects;
	struct job_progress *progress;
	struct why *why;
};

static inline struct object_call dest_call(const struct dest *dest)
{
	return (struct object_call){ &dest->progress->stop, dest->why };
}

static inline const char *dest_name(const struct dest *dest)
{
	return objects_name(dest->objects);
}

/*
 * Returns 1 if DEST holds backups in our format, 0 if it is empty, and
 * -EMEDIUMTYPE if it holds anything else.
 */
int dest_check_format(const struct dest *dest);

/* Marks an empty DEST as holding backups. */
int dest_mark(const struct dest *dest);

/* Creates or replaces an object. */
int dest_put(const struct dest *dest, const char *key, const void *bytes,
	     size_t size);

typedef int dest_task(void *arg, size_t index, const struct dest *dest);

/*
 * Calls `task` for each index below `count`, on several threads. After the
 * first failure it starts no more, and returns that one.
 */
int dest_parallel(const struct dest *dest, size_t count, dest_task *task,
		  void *arg);

/* Explains `err` as "cannot WHAT: ...", unless `why` has a sentence already. */
int dest_explain(struct why *why, int err, const char *what);

/* How a manifest or a catalog refers to a data object. */
struct data_ref {
	struct sha256 hash;
	uint32_t size;
	/*
	 * Gives the same bytes a new key after a prune condemned the old one.
	 */
	uint32_t generation;
};

struct data_key {
	char text[96];
};

struct data_key data_key(const struct data_ref *ref);

/*
 * Sets the hash and the generation. Returns false for a key that is not ours.
 */
bool data_parse_key(const char *key, struct data_ref *out);

bool data_has_hash(const void *bytes, size_t size, const struct sha256 *hash);

/* Whether a read failed because of the object, and not of the way to DEST. */
bool data_is_damage(const struct dest *dest, int err);

struct data {
	uint8_t *bytes; /* as much as there was; free it */
	size_t size;
	bool is_sound;
};

/* A missing or damaged object is no failure, but is not sound. */
int data_fetch(const struct dest *dest, const struct data_ref *ref,
	       struct data *out);

/*
 * Writes the bytes to a new file and syncs it. Any file of that name is removed
 * first, and never written to, since it may be a hard link.
 */
int data_write(const struct data *data, int dir_fd, const char *name);

/* Reads an object in pieces. Returns 1 if it is sound and 0 if it is not. */
int data_check(const struct dest *dest, const struct data_ref *ref);

#endif
