/*
 * One backup, opened as a read-only store. Its database is fetched whole, into
 * a scratch directory, and its packs are read from DEST as they are needed.
 *
 * Threads: any number may use a view, between open and close.
 */
#ifndef FS_BACKUP_VIEW_H
#define FS_BACKUP_VIEW_H

#include "fs/job/job.h"
#include "fs/objects/objects.h"

struct backup_view;

/* Whether `path` is a URL, or a directory that holds backups. */
bool backup_is_dest(const char *path);

struct backup_view_options {
	const char *dest;
	const char *name; /* NULL or "latest" for the newest */
	/* A directory with room for the database; NULL for TMPDIR or /var/tmp.
	 */
	const char *scratch_place;
	struct job_progress *progress; /* of opening; may be NULL */
};

int backup_view_open(const struct backup_view_options *options,
		     struct backup_view **out, struct why *why);

/* Close any volume on it first. Accepts NULL. */
void backup_view_close(struct backup_view *view);

/*
 * Its `path` is the clean form of DEST. Its `pack_source` reads ranges straight
 * from DEST, and may be replaced before a volume is attached.
 */
struct store *backup_view_store(struct backup_view *view);

/*
 * Opens a volume on the store, once, and removes the scratch directory, whose
 * database stays open. Metadata that is damaged in DEST gives EIO.
 */
int backup_view_attach(struct backup_view *view,
		       const struct codec_options *options, struct volume **out,
		       struct why *why);

/* The backup's own name, also if it was opened as "latest". */
const char *backup_view_name(const struct backup_view *view);

struct objects *backup_view_objects(struct backup_view *view);

struct backup_pack {
	char key[96];
	struct sha256 hash;
	uint32_t size;
};

/* Finds the object that holds a pack. Returns false if the backup has none. */
bool backup_view_find_pack(const struct backup_view *view, uint64_t id,
			   struct backup_pack *out);

#endif
