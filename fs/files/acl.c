#include "fs/files/acl.h"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "meta/xattr_blob.h"

enum {
	HEADER_BYTES = sizeof(struct posix_acl_xattr_header),
	ENTRY_BYTES = sizeof(struct posix_acl_xattr_entry),
	PERMISSIONS_AT = offsetof(struct posix_acl_xattr_entry, e_perm),
	/* Others, group and owner, in the order of their bits in a mode. */
	CLASSES = 3,
};

/*
 * Returns the offset of the permission bits of the entry with `tag`, or 0 if
 * there is no such entry.
 */
static size_t find(const void *acl, size_t size, unsigned tag)
{
	for (size_t at = HEADER_BYTES; at < size; at += ENTRY_BYTES) {
		struct posix_acl_xattr_entry entry;

		memcpy(&entry, (const uint8_t *)acl + at, sizeof(entry));
		if (le16toh(entry.e_tag) == tag)
			return at + PERMISSIONS_AT;
	}
	return 0;
}

static size_t find_class(const void *acl, size_t size, unsigned who)
{
	static const unsigned tags[CLASSES] = { ACL_OTHER, ACL_MASK,
						ACL_USER_OBJ };
	size_t at = find(acl, size, tags[who]);

	/* The group's bits of a mode are the mask, if the ACL has one. */
	if (!at && tags[who] == ACL_MASK)
		return find(acl, size, ACL_GROUP_OBJ);
	return at;
}

bool acl_is_valid(const void *acl, size_t size)
{
	uint32_t version = htole32(POSIX_ACL_XATTR_VERSION);

	return size > HEADER_BYTES &&
	       (size - HEADER_BYTES) % ENTRY_BYTES == 0 &&
	       !memcmp(acl, &version, sizeof(version)) &&
	       find(acl, size, ACL_USER_OBJ) &&
	       find(acl, size, ACL_GROUP_OBJ) && find(acl, size, ACL_OTHER);
}

bool acl_is_extended(size_t size)
{
	return size > HEADER_BYTES + CLASSES * ENTRY_BYTES;
}

mode_t acl_mode(const void *acl, size_t size, mode_t mode)
{
	const uint8_t *bytes = acl;

	mode &= ~ACCESSPERMS;
	for (unsigned who = 0; who < CLASSES; who++)
		mode |= (bytes[find_class(acl, size, who)] & S_IRWXO)
			<< 3 * who;
	return mode;
}

static bool find_valid(const struct blob *xattrs, const char *name,
		       struct xattr *out)
{
	return xattr_blob_find(xattrs, name, out) &&
	       acl_is_valid(out->value, out->value_bytes);
}

void acl_chmod(struct blob *xattrs, mode_t mode)
{
	struct xattr acl;

	if (!find_valid(xattrs, XATTR_NAME_POSIX_ACL_ACCESS, &acl))
		return;
	for (unsigned who = 0; who < CLASSES; who++)
		acl.value[find_class(acl.value, acl.value_bytes, who)] =
			mode >> 3 * who & S_IRWXO;
}

static int add(struct meta_inode *inode, const char *name,
	       const struct xattr *acl)
{
	struct blob next;
	int err = xattr_blob_with(&inode->xattrs, name, acl->value,
				  acl->value_bytes, &next);

	if (!err) {
		free(inode->xattrs.bytes);
		inode->xattrs = next;
	}
	return err;
}

int acl_inherit(const struct meta_inode *parent, struct meta_inode *child,
		mode_t umask)
{
	struct xattr acl;
	int err = 0;

	if (S_ISLNK(child->mode))
		return 0;
	if (!find_valid(&parent->xattrs, XATTR_NAME_POSIX_ACL_DEFAULT, &acl)) {
		child->mode &= ~(umask & ACCESSPERMS);
		return 0;
	}
	child->mode &= acl_mode(acl.value, acl.value_bytes, child->mode);
	if (acl_is_extended(acl.value_bytes))
		err = add(child, XATTR_NAME_POSIX_ACL_ACCESS, &acl);
	acl_chmod(&child->xattrs, child->mode);
	if (!err && S_ISDIR(child->mode))
		err = add(child, XATTR_NAME_POSIX_ACL_DEFAULT, &acl);
	return err;
}
