#include "meta/xattr_blob.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct __attribute__((packed)) header {
	uint8_t name_bytes;
	uint32_t value_bytes;
};

bool xattr_blob_next(const struct blob *blob, size_t *at, struct xattr *out)
{
	if (blob->size - *at < sizeof(struct header))
		return false;

	const struct header *header = (const void *)(blob->bytes + *at);
	uint8_t *name = blob->bytes + *at + sizeof(*header);
	size_t name_bytes = header->name_bytes;
	size_t value_bytes = le32toh(header->value_bytes);

	if (!name_bytes || value_bytes > XATTR_VALUE_BYTES_MAX ||
	    name_bytes + value_bytes > blob->size - *at - sizeof(*header) ||
	    memchr(name, 0, name_bytes))
		return false;
	*out = (struct xattr){ (const char *)name, name + name_bytes,
			       name_bytes, value_bytes };
	*at += sizeof(*header) + name_bytes + value_bytes;
	return true;
}

static bool is_named(const struct xattr *xattr, const char *name)
{
	return xattr->name_bytes == strlen(name) &&
	       !memcmp(xattr->name, name, xattr->name_bytes);
}

bool xattr_blob_find(const struct blob *blob, const char *name,
		     struct xattr *out)
{
	for (size_t at = 0; xattr_blob_next(blob, &at, out);)
		if (is_named(out, name))
			return true;
	return false;
}

bool xattr_blob_is_valid(const struct blob *blob)
{
	struct xattr xattr;
	size_t at = 0;

	while (xattr_blob_next(blob, &at, &xattr))
		continue;
	return at == blob->size;
}

static uint8_t *append(uint8_t *to, const void *name, size_t name_bytes,
		       const void *value, size_t value_bytes)
{
	struct header header = { name_bytes, htole32(value_bytes) };

	to = mempcpy(to, &header, sizeof(header));
	to = mempcpy(to, name, name_bytes);
	return mempcpy(to, value, value_bytes);
}

int xattr_blob_with(const struct blob *blob, const char *name,
		    const void *value, size_t size, struct blob *out)
{
	uint8_t *bytes = malloc(blob->size + sizeof(struct header) +
				strlen(name) + size);
	uint8_t *end = bytes;
	struct xattr old;

	if (!bytes)
		return -ENOMEM;
	for (size_t at = 0; xattr_blob_next(blob, &at, &old);)
		if (!is_named(&old, name))
			end = append(end, old.name, old.name_bytes, old.value,
				     old.value_bytes);
	if (value)
		end = append(end, name, strlen(name), value, size);

	int err = end - bytes > XATTRS_BYTES_MAX
			  ? -ENOSPC
			  : blob_copy(out, bytes, end - bytes);
	free(bytes);
	return err;
}
