/* A file's own policy, which is one of its extended attributes. */
#include "fs/files/policy.h"

#include <stdlib.h>
#include <string.h>

#include "fs/files/files.h"
#include "fs/volume/inodes.h"
#include "fs/volume/space.h"
#include "meta/xattr_blob.h"

static const struct policy unset;

int policy_inherit(const struct meta_inode *parent, struct meta_inode *child)
{
	struct xattr policy;
	struct blob next;

	if ((!S_ISREG(child->mode) && !S_ISDIR(child->mode)) ||
	    !xattr_blob_find(&parent->xattrs, POLICY_XATTR, &policy))
		return 0;

	int err = xattr_blob_with(&child->xattrs, POLICY_XATTR, policy.value,
				  policy.value_bytes, &next);
	if (!err) {
		free(child->xattrs.bytes);
		child->xattrs = next;
	}
	return err;
}

int files_policy_get(struct volume *volume, uint64_t ino, struct policy *out)
{
	struct inode *inode;

	volume_enter(volume);
	int err = RETRY_ON_MISS(inode_get(volume, ino, &inode));
	if (!err)
		*out = policy_of_inode(&inode->row, &unset);
	return volume_leave(volume, err);
}

static int change_policy(struct volume *volume, uint64_t ino,
			 const struct policy_change *change)
{
	bool adds = policy_settings(&change->values) & change->settings;
	struct inode *inode;
	struct blob next;
	int err = space_admit(volume, adds ? NEED_TO_GROW : NEED_TO_SHRINK);

	if (!err)
		err = inode_get(volume, ino, &inode);
	if (err)
		return err;
	if (change->uid && change->uid != inode->row.uid)
		return -EPERM;

	struct policy own = policy_of_inode(&inode->row, &unset);
	struct policy_text before = policy_format(&own);
	policy_assign(&own, &change->values, change->settings);

	struct policy_text after = policy_format(&own);
	if (!strcmp(before.text, after.text))
		return 0;
	err = xattr_blob_with(&inode->row.xattrs, POLICY_XATTR,
			      after.text[0] ? after.text : NULL,
			      strlen(after.text), &next);
	if (err)
		return err;
	policies_note_file(volume, &inode->row, &next);
	inode_set_xattrs(volume, inode, next);
	inode_change(volume, inode, 0);
	return 0;
}

int files_policy_change(struct volume *volume, uint64_t ino,
			const struct policy_change *change)
{
	volume_enter(volume);
	return volume_leave(volume,
			    RETRY_ON_MISS(change_policy(volume, ino, change)));
}
