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

/*
 * Opens the backup `name`, or "latest", of DEST for a mount. `cache_bytes`
 * bounds the cache on disk. If `*out` is set, close it, even after a failure.
 */
int backup_view_open(const char *path, const char *name, uint64_t cache_bytes,
		     struct backup_view **out, struct why *why);

/* Fails the reads that wait for DEST, now and later. Accepts NULL. */
void backup_view_stop(struct backup_view *view);

/* Close any volume on it first. Accepts NULL. */
void backup_view_close(struct backup_view *view);

/*
 * Opens a volume on the store, once, and removes the scratch directory, whose
 * database stays open. Metadata that is damaged in DEST gives EIO.
 */
int backup_view_attach(struct backup_view *view,
		       const struct codec_options *options, struct volume **out,
		       struct why *why);

#endif
