/*
 * A database in a scratch directory. Once it is open, the directory is removed,
 * so that nothing else can delete or damage it. If the process is killed before
 * then, the next one to make a scratch directory there removes it.
 */
#ifndef FS_BACKUP_SCRATCH_H
#define FS_BACKUP_SCRATCH_H

#include <limits.h>

#include "base/log.h"
#include "meta/meta.h"

struct scratch {
	char path[PATH_MAX + 32]; /* absolute; empty once it is removed */
	int dir_fd;		  /* locked with flock(2) */
	int fd;			  /* of DATABASE_FILE */
	struct meta *meta;
};

#define SCRATCH_CLOSED ((struct scratch){ .dir_fd = -1, .fd = -1 })

/* TMPDIR, or /var/tmp. */
const char *scratch_default_place(void);

/* Makes one, with an empty file, in `place`. Close it even if this fails. */
int scratch_create(const char *place, struct scratch *out, struct why *why);

/* Opens `scratch->meta` for reading. Returns -EUCLEAN if it is too damaged. */
int scratch_open_meta(struct scratch *scratch,
		      const struct store_identity *identity);

/* Removes the directory. A database that is open goes on working. */
void scratch_unlink(struct scratch *scratch);
void scratch_close(struct scratch *scratch);

#endif
