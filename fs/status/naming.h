/*
 * The paths of errors. These go through the volume and not its tables, so they
 * also know the names that a volume has failed to commit.
 */
#ifndef FS_STATUS_NAMING_H
#define FS_STATUS_NAMING_H

#include "fs/job/job.h"

/*
 * Walks the tree for the errors whose paths have not been looked for, until
 * monotonic_ns() passes `*deadline_ns`. Returns whether there were any.
 */
bool naming_find_paths(struct volume *volume, struct health_record *record,
		       const _Atomic int64_t *deadline_ns);

/*
 * Whether `path` is at or below the job's target, and the caller may read it
 * and list every directory above it.
 */
bool naming_is_visible(const struct job *job, const char *path);

#endif
