/* Shows and changes the policy of a store, a directory or a file. */
#ifndef FS_POLICY_POLICY_H
#define FS_POLICY_POLICY_H

#include "fs/job/job.h"
#include "meta/policy.h"

/*
 * The request may have these members:
 *
 *   settings   The mask of the settings to change, as in policy_assign().
 *   values     Their new values, as text. Those that it lacks are unset.
 *   size       A new cap for the store, in bytes. 0 removes it.
 *   recursive  Whether to change everything below a directory too.
 *   path       Packed. A path from the target, for the store's owner alone.
 *
 * docs/policy.md has the keys of the result. The job does not count as one that
 * writes, so that it can run beside `optimize`. A caller that opens the store
 * itself must open it for writing if any setting is to change.
 */
extern const struct job_kind job_policy;

#endif
