/*
 * An inode's extended attributes, as stored: for each, the name's length in one
 * byte, the value's in four (little-endian), the name and the value.
 * These take any bytes, and need no lock.
 */
#ifndef META_XATTR_BLOB_H
#define META_XATTR_BLOB_H

#include "meta/rows.h"

/* Points into the blob. The name has no NUL. */
struct xattr {
	const char *name;
	uint8_t *value;
	size_t name_bytes, value_bytes;
};

/* Reads the one at `*at`, 0 at first, and advances. False at the end. */
bool xattr_blob_next(const struct blob *blob, size_t *at, struct xattr *out);

bool xattr_blob_find(const struct blob *blob, const char *name,
		     struct xattr *out);

/* Whether it is nothing but whole attributes. */
bool xattr_blob_is_valid(const struct blob *blob);

/* A new blob with `name` set, or removed if `value` is NULL. May be -ENOSPC. */
int xattr_blob_with(const struct blob *blob, const char *name,
		    const void *value, size_t size, struct blob *out);

#endif
