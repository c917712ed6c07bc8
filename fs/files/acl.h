/*
 * Keeps POSIX ACLs and modes consistent. An ACL is the value of an extended
 * attribute, in Linux's format, and the kernel enforces it. These functions do
 * not need the volume's lock.
 */
#ifndef FS_FILES_ACL_H
#define FS_FILES_ACL_H

#include <linux/xattr.h>
#include <sys/types.h>

#include "meta/rows.h"

/* Returns whether the ACL is well-formed, which the other functions assume. */
bool acl_is_valid(const void *acl, size_t size);

/* Returns whether the ACL has entries that a mode cannot express. */
bool acl_is_extended(size_t size);

/* Returns `mode` with the permission bits of a valid access ACL. */
mode_t acl_mode(const void *acl, size_t size, mode_t mode);

/* Gives the access ACL among `xattrs`, if any, the permissions of `mode`. */
void acl_chmod(struct blob *xattrs, mode_t mode);

/* Gives a new `child` its parent's default ACL, or else applies `umask`. */
int acl_inherit(const struct meta_inode *parent, struct meta_inode *child,
		mode_t umask);

#endif
