/* What a mount serves: a store, or with `at=NAME` one backup of a store. */
#ifndef FS_FUSE_ORIGIN_H
#define FS_FUSE_ORIGIN_H

#include "fs/backup/view.h"
#include "fs/fuse/mount_options.h"

/* Starts zeroed, and stays so for a store. */
struct origin {
	struct backup_view *backup;
	struct pack_source *packs;
};

/* Fetches the metadata of the backup that the options name, if they name one.
 */
int origin_fetch(struct origin *origin, const char *path,
		 const struct mount_options *options, struct why *why);

int origin_open_volume(const struct origin *origin, const char *path,
		       const struct volume_options *options,
		       struct volume **out, struct why *why);

/* Close the volume first. */
void origin_close(struct origin *origin);

#endif
