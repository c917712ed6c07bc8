#include "base/label.h"

#include <assert.h>
#include <endian.h>
#include <string.h>

#include "base/crc.h"
#include "base/io.h"

#define MAGIC "pleatfs"

struct stored_label {
	char magic[sizeof(MAGIC)];
	uint32_t crc; /* of all that follows */
	uint32_t version;
	uint64_t compatible, incompatible;
	uint8_t uuid[UUID_BYTES];
	uint64_t commit;
};

static_assert(sizeof(struct stored_label) == LABEL_BYTES, "no padding");

static uint32_t checksum(const struct stored_label *stored)
{
	size_t from = offsetof(struct stored_label, version);

	return htole32(
		crc32c(0, (const char *)stored + from, LABEL_BYTES - from));
}

int label_write(int fd, uint64_t offset, const struct label *label)
{
	struct stored_label stored = {
		.magic = MAGIC,
		.version = htole32(label->identity.version),
		.compatible = htole64(label->identity.compatible),
		.incompatible = htole64(label->identity.incompatible),
		.commit = htole64(label->commit),
	};

	memcpy(stored.uuid, label->identity.uuid, UUID_BYTES);
	stored.crc = checksum(&stored);
	return io_write(fd, &stored, sizeof(stored), offset);
}

int label_read(int fd, uint64_t offset, struct label *out)
{
	struct stored_label stored;
	int err = io_read(fd, &stored, sizeof(stored), offset);

	if (err)
		return err == -ENODATA ? -EMEDIUMTYPE : err;
	if (memcmp(stored.magic, MAGIC, sizeof(MAGIC)) != 0)
		return -EMEDIUMTYPE;
	if (stored.crc != checksum(&stored))
		return -EUCLEAN;

	out->identity.version = le32toh(stored.version);
	out->identity.compatible = le64toh(stored.compatible);
	out->identity.incompatible = le64toh(stored.incompatible);
	memcpy(out->identity.uuid, stored.uuid, UUID_BYTES);
	out->commit = le64toh(stored.commit);
	return 0;
}

int label_guess_uuid(int fd, uint64_t offset, uint8_t *uuid_out)
{
	int err = io_read(fd, uuid_out, UUID_BYTES,
			  offset + offsetof(struct stored_label, uuid));

	return err == -ENODATA ? -EMEDIUMTYPE : err;
}
