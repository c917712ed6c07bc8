/* What the other files here need to know about policies (meta/policy.h). */
#ifndef FS_FILES_POLICY_H
#define FS_FILES_POLICY_H

#include "meta/policy.h"

/* Gives a new file or directory a copy of its parent's own policy. */
int policy_inherit(const struct meta_inode *parent, struct meta_inode *child);

#endif
