#include "meta/copy_records.h"

#include <stdlib.h>

struct seal copy_swap_seal(struct seal seal)
{
	return (struct seal){ htole64(seal.commit),
			      htole64(seal.database_pages),
			      htole64(seal.first_offset),
			      htole64(seal.first_pages) };
}

static uint32_t record_crc(const struct copy *copy, uint64_t offset)
{
	const struct record *record = &copy->record;
	uint64_t stored_offset = htole64(offset);
	uint32_t crc = crc32c(0, copy->options.identity.uuid, UUID_BYTES);

	crc = crc32c(crc, &stored_offset, sizeof(stored_offset));
	crc = crc32c(crc, record, offsetof(struct record, crc));
	return htole32(
		crc32c(crc, record->payload, le32toh(record->payload_bytes)));
}

bool copy_may_grow(const struct meta_options *options)
{
	return !options->copy_may_grow ||
	       options->copy_may_grow(options->room.arg);
}

int copy_append_record(struct copy *copy, const char *tag, size_t size)
{
	if (!copy_may_grow(&copy->options))
		return -ENOSPC;
	memcpy(copy->record.tag, tag, TAG_BYTES);
	copy->record.payload_bytes = htole32(size);
	copy->record.crc = record_crc(copy, copy->end);

	int err = quota_write(copy->options.quota, copy->fd, &copy->record,
			      HEADER_BYTES + size, copy->end);
	if (!err)
		copy->end += HEADER_BYTES + size;
	return err;
}

int copy_read_record(struct copy *copy, uint64_t offset)
{
	struct record *record = &copy->record;
	int err = io_read(copy->fd, record, HEADER_BYTES, offset);
	uint32_t size = err ? 0 : le32toh(record->payload_bytes);

	if (size > PAYLOAD_BYTES_MAX)
		return -EUCLEAN;
	if (!err)
		err = io_read(copy->fd, record->payload, size,
			      offset + HEADER_BYTES);
	if (err)
		return err == -ENODATA ? -EUCLEAN : err;
	return record->crc == record_crc(copy, offset) ? (int)size : -EUCLEAN;
}

bool copy_take_seal(struct copy *copy, uint64_t offset, int size)
{
	struct seal seal;

	if (size != sizeof(seal) ||
	    memcmp(copy->record.tag, SEAL_TAG, TAG_BYTES) != 0)
		return false;
	memcpy(&seal, copy->record.payload, sizeof(seal));
	copy->seal = copy_swap_seal(seal);
	copy->end = offset + HEADER_BYTES + size;
	return true;
}

int copy_find_last_seal(struct copy *copy)
{
	uint8_t *window = (uint8_t *)copy->group;
	uint64_t end = 0;
	int err = io_size(copy->fd, &end);

	while (!err && end >= LABEL_BYTES + TAG_BYTES) {
		size_t size = MIN(end - LABEL_BYTES, (uint64_t)GROUP_BYTES);
		uint64_t start = end - size;

		err = io_read(copy->fd, window, size, start);
		for (size_t at = size - TAG_BYTES + 1; !err && at--;) {
			if (memcmp(window + at, SEAL_TAG, TAG_BYTES) != 0)
				continue;

			int got = copy_read_record(copy, start + at);
			if (copy_take_seal(copy, start + at, got))
				return 0;
			if (got < 0 && got != -EUCLEAN)
				err = got;
		}
		end = start + TAG_BYTES - 1;
	}
	return err && err != -ENODATA ? err : -EUCLEAN;
}

int copy_open_file(const struct meta_options *options, const char *name,
		   int flags, struct copy **out)
{
	struct copy *copy = calloc(1, sizeof(*copy));

	if (!copy)
		return -ENOMEM;
	copy->options = *options;
	copy->end = LABEL_BYTES;
	copy->fd = io_open(options->dir_fd, name, flags);
	if (copy->fd < 0) {
		int err = copy->fd;

		free(copy);
		return err == -ENOENT ? -EUCLEAN : err;
	}
	*out = copy;
	return 0;
}

int copy_check_label(int fd, const struct meta_options *options)
{
	struct label label;
	int err = label_read(fd, 0, &label);

	if (err)
		return err == -EMEDIUMTYPE ? -EUCLEAN : err;
	if (memcmp(label.identity.uuid, options->identity.uuid, UUID_BYTES) !=
	    0)
		return -EUCLEAN;
	return 0;
}

int copy_pass_filler(struct copy *copy)
{
	if (copy->end % BLOCK_BYTES == 0)
		return 0;

	int size = copy_read_record(copy, copy->end);
	if (size < 0)
		return size;
	if (copy->end + HEADER_BYTES + size != roundup(copy->end, BLOCK_BYTES))
		return -EUCLEAN;
	copy->end += HEADER_BYTES + size;
	return 0;
}
