/*
 * Keeps POSIX ACLs and modes in step. An ACL is the value of its extended
 * attribute, in Linux's form; the kernel enforces it. None needs the lock.
 */
#ifndef FS_FILES_ACL_H
#define FS_FILES_ACL_H

#include <linux/xattr.h>
#include <sys/types.h>

#include "meta/rows.h"

/* Whether it has the form that the rest expect. */
bool acl_is_valid(const void *acl, size_t size);

/* Whether it says more than a mode can. */
bool acl_is_extended(size_t size);

/* `mode`, with the permissions that a valid access ACL gives. */
mode_t acl_mode(const void *acl, size_t size, mode_t mode);

/* Gives the access ACL among `xattrs`, if any, the permissions of `mode`. */
void acl_chmod(struct blob *xattrs, mode_t mode);

/* Gives a new `child` its parent's default ACL, or else applies `umask`. */
int acl_inherit(const struct meta_inode *parent, struct meta_inode *child,
		mode_t umask);

#endif
