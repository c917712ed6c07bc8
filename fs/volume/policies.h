/*
 * The two layers of policy (meta/policy.h) that lie below a file's own.
 *
 * Threads: the functions that start with volume_ take the volume's lock
 * themselves, and any thread may call them.
 */
#ifndef FS_VOLUME_POLICIES_H
#define FS_VOLUME_POLICIES_H

#include "meta/policy.h"

struct volume;

struct volume_policies {
	struct policy stored; /* the store's default */
	struct policy mount;  /* from a mount's or a command's options */
	struct policy base;   /* `mount` over `stored` */
	uint64_t changes;     /* commits that counted a change of policy */
};

void volume_get_policies(struct volume *volume, struct volume_policies *out);

/* Overrides the store's default for as long as the volume is open. */
void volume_override_policy(struct volume *volume, const struct policy *mount);

/*
 * Changes the store's default as policy_assign() does. Like any other change,
 * it is durable after the next commit.
 */
int volume_change_policy(struct volume *volume, const struct policy *values,
			 unsigned settings);

/*
 * Call this, with the lock, before a file's attributes become `xattrs` to set
 * or remove its policy.
 */
void policies_note_file(struct volume *volume, const struct meta_inode *inode,
			const struct blob *xattrs);

#endif
