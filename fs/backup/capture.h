/* One moment of a store: its database in a scratch file, and its packs held. */
#ifndef FS_BACKUP_CAPTURE_H
#define FS_BACKUP_CAPTURE_H

#include "fs/backup/backup.h"
#include "fs/backup/database.h"

struct capture {
	const struct backup_request *request;
	char path[PATH_MAX]; /* of the store */
	int dir_fd;
	int packs_fd; /* negative if the store has lost the directory */
	struct volume
		*volume; /* holds the lock of a store that is not mounted */
	struct store_identity identity;
	int64_t time_ns;
	struct scratch scratch;
};

/* Finds the store. Close the capture even if this fails. */
int capture_open(const struct backup_request *request, struct capture *out,
		 struct why *why);

/* Takes the moment, and opens `scratch.meta`. */
int capture_take(struct capture *capture, struct job_progress *progress,
		 struct why *why);

/* Refuses a path that is, or would be, inside a store or inside this mount. */
int capture_refuse_inside(const struct capture *capture, const char *path,
			  struct why *why);

void capture_close(struct capture *capture);

#endif
