/* The user who asks for a job, and what the kernel would let that user read. */
#ifndef FS_JOB_CALLER_H
#define FS_JOB_CALLER_H

#include <sys/types.h>

#include "fs/volume/volume.h"

struct caller {
	bool trusted; /* root, or one who can read the store itself */
	uid_t uid;
	gid_t gid;
	gid_t *groups; /* NULL if they are not known */
	size_t group_count;
	bool lacks_fsetid; /* is known not to have CAP_FSETID */
};

/*
 * Reads the supplementary groups and capabilities of thread `pid` from /proc,
 * since FUSE sends only the primary group. The thread must be waiting for our
 * reply, so that its id cannot have been reused.
 */
void caller_find_groups(struct caller *caller, pid_t pid);
void caller_release(struct caller *caller);

bool caller_is_in_group(const struct caller *caller, gid_t gid);

/*
 * Whether the inode's mode and ACL grant all of `wanted`: R_OK, X_OK or both.
 * When in doubt, as when the caller's groups are not known, they do not.
 */
bool caller_may(const struct caller *caller, struct volume *volume,
		const struct meta_inode *inode, unsigned wanted);

#endif
