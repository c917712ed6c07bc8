/* Extended attributes, ACLs among them. */
#include <string.h>
#include <sys/xattr.h>

#include "fs/files/acl.h"
#include "fs/files/files.h"
#include "fs/volume/inodes.h"
#include "fs/volume/space.h"
#include "meta/xattr_blob.h"

static bool is_access_acl(const char *name)
{
	return !strcmp(name, XATTR_NAME_POSIX_ACL_ACCESS);
}

static bool is_acl(const char *name)
{
	return is_access_acl(name) ||
	       !strcmp(name, XATTR_NAME_POSIX_ACL_DEFAULT);
}

static int check_name(const char *name)
{
	static const char *const prefixes[] = { XATTR_USER_PREFIX,
						XATTR_TRUSTED_PREFIX,
						XATTR_SECURITY_PREFIX };

	if (!name[0] || strlen(name) > NAME_BYTES_MAX)
		return -ERANGE;
	for (size_t i = 0; i < ARRAY_COUNT(prefixes); i++)
		if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
			return name[strlen(prefixes[i])] ? 0 : -EINVAL;
	return is_acl(name) ? 0 : -EOPNOTSUPP;
}

static ssize_t get(const struct inode *inode, const char *name, void *value,
		   size_t capacity)
{
	struct xattr xattr;

	if (!xattr_blob_find(&inode->row.xattrs, name, &xattr))
		return -ENODATA;
	if (capacity && capacity < xattr.value_bytes)
		return -ERANGE;
	if (capacity)
		memcpy(value, xattr.value, xattr.value_bytes);
	return (ssize_t)xattr.value_bytes;
}

ssize_t files_xattr_get(struct volume *volume, uint64_t ino, const char *name,
			void *value, size_t capacity)
{
	struct inode *inode;
	int err = check_name(name);

	if (err)
		return err;
	volume_enter(volume);
	err = RETRY_ON_MISS(inode_get(volume, ino, &inode));
	return volume_leave_with(volume,
				 err ? err : get(inode, name, value, capacity));
}

static ssize_t list(const struct inode *inode, bool trusted, char *names,
		    size_t capacity)
{
	struct xattr xattr;
	size_t size = 0;

	for (size_t at = 0; xattr_blob_next(&inode->row.xattrs, &at, &xattr);) {
		if (!trusted && xattr.name_bytes > XATTR_TRUSTED_PREFIX_LEN &&
		    !memcmp(xattr.name, XATTR_TRUSTED_PREFIX,
			    XATTR_TRUSTED_PREFIX_LEN))
			continue;
		if (capacity && capacity - size <= xattr.name_bytes)
			return -ERANGE;
		if (capacity)
			*(char *)mempcpy(names + size, xattr.name,
					 xattr.name_bytes) = '\0';
		size += xattr.name_bytes + 1;
	}
	return (ssize_t)size;
}

ssize_t files_xattr_list(struct volume *volume, uint64_t ino, bool trusted,
			 char *names, size_t capacity)
{
	struct inode *inode;

	volume_enter(volume);
	int err = RETRY_ON_MISS(inode_get(volume, ino, &inode));
	return volume_leave_with(
		volume, err ? err : list(inode, trusted, names, capacity));
}

/* Sets an attribute, or removes it if `value` is NULL. */
static int change(struct volume *volume, uint64_t ino, const char *name,
		  const void *value, size_t size, int flags)
{
	struct inode *inode;
	struct blob next;
	int err = space_admit(volume, value ? NEED_TO_GROW : NEED_TO_SHRINK);

	if (!err)
		err = inode_get(volume, ino, &inode);
	if (err)
		return err;

	bool exists = get(inode, name, NULL, 0) >= 0;
	mode_t mode = inode->row.mode;
	if (exists && flags & XATTR_CREATE)
		return -EEXIST;
	if (!exists && flags & XATTR_REPLACE)
		return -ENODATA;
	if (value && is_access_acl(name)) {
		mode = acl_mode(value, size, mode);
		if (flags & XATTR_CLEARS_SETGID)
			mode &= ~S_ISGID;
		if (!acl_is_extended(size))
			value = NULL;
	} else if (value && is_acl(name) && !S_ISDIR(mode)) {
		return -EACCES;
	}

	err = xattr_blob_with(&inode->row.xattrs, name, value, size, &next);
	if (err)
		return err;
	if (!strcmp(name, POLICY_XATTR))
		policies_note_file(volume, &inode->row, &next);
	inode->row.mode = mode;
	inode_set_xattrs(volume, inode, next);
	inode_change(volume, inode, STAMP_CTIME);
	return 0;
}

int files_xattr_set(struct volume *volume, uint64_t ino, const char *name,
		    const void *value, size_t size, int flags)
{
	int err = check_name(name);

	if (err)
		return err;
	if (size > XATTR_VALUE_BYTES_MAX)
		return -E2BIG;
	if (is_acl(name) && !acl_is_valid(value, size))
		return -EINVAL;
	if (size && !strcmp(name, POLICY_XATTR) &&
	    policy_parse(value, size, &(struct policy){ 0 }))
		return -EINVAL;
	volume_enter(volume);
	return volume_leave(
		volume, RETRY_ON_MISS(change(volume, ino, name,
					     size ? value : "", size, flags)));
}

int files_xattr_remove(struct volume *volume, uint64_t ino, const char *name)
{
	int err = check_name(name);

	if (err)
		return err;
	volume_enter(volume);
	/* As on ext4, removing an ACL that does not exist succeeds. */
	return volume_leave(volume, RETRY_ON_MISS(change(
					    volume, ino, name, NULL, 0,
					    is_acl(name) ? 0 : XATTR_REPLACE)));
}

bool files_has_privileges(struct volume *volume, uint64_t ino)
{
	struct inode *inode;

	volume_enter(volume);
	bool has = RETRY_ON_MISS(inode_get(volume, ino, &inode)) ||
		   inode->row.mode & (S_ISUID | S_ISGID) ||
		   get(inode, XATTR_NAME_CAPS, NULL, 0) >= 0;
	volume_leave(volume, 0);
	return has;
}
