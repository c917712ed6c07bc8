#include "meta/copy.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

#include "base/label.h"
#include "base/util.h"
#include "meta/db_page.h"

#define PAGES_TAG "PAGE"
#define SEAL_TAG "SEAL"

struct numbered_page {
	uint32_t number;
	uint8_t bytes[DB_PAGE_BYTES];
};

enum {
	TAG_BYTES = 4,
	GROUP_PAGES = 32,
	GROUP_BYTES = GROUP_PAGES * sizeof(struct numbered_page),
	PAYLOAD_BYTES_MAX = ZSTD_COMPRESSBOUND(GROUP_BYTES),
	ZSTD_LEVEL = 1,
};

struct seal {
	uint64_t commit;
	uint64_t database_pages;
	/* The first seal's place and pages: how small a new copy would be. */
	uint64_t first_offset, first_pages;
};

struct record {
	char tag[TAG_BYTES];
	uint32_t payload_bytes;
	uint32_t crc;
	uint8_t payload[PAYLOAD_BYTES_MAX];
};

enum { HEADER_BYTES = offsetof(struct record, payload) };

struct copy {
	struct meta_options options;
	int fd;
	uint64_t end;
	struct seal seal;
	unsigned waiting;
	struct numbered_page group[GROUP_PAGES];
	struct record record;
};

/* Between the host's byte order and the file's, either way. */
static struct seal swap_seal(struct seal seal)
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

static int append_record(struct copy *copy, const char *tag, size_t size)
{
	memcpy(copy->record.tag, tag, TAG_BYTES);
	copy->record.payload_bytes = htole32(size);
	copy->record.crc = record_crc(copy, copy->end);

	int err =
		io_write_with_room(copy->fd, &copy->record, HEADER_BYTES + size,
				   copy->end, &copy->options.room);
	if (!err)
		copy->end += HEADER_BYTES + size;
	return err;
}

/* Returns the payload's size, or -EUCLEAN if no sound record is there. */
static int read_record(struct copy *copy, uint64_t offset)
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

/* If the record just read at `offset` is a seal, makes it the last one. */
static bool take_seal(struct copy *copy, uint64_t offset, int size)
{
	struct seal seal;

	if (size != sizeof(seal) ||
	    memcmp(copy->record.tag, SEAL_TAG, TAG_BYTES) != 0)
		return false;
	memcpy(&seal, copy->record.payload, sizeof(seal));
	copy->seal = swap_seal(seal);
	copy->end = offset + HEADER_BYTES + size;
	return true;
}

/* Searches back from the end, so it reads only what a crash left unsealed. */
static int find_last_seal(struct copy *copy)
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

			int got = read_record(copy, start + at);
			if (take_seal(copy, start + at, got))
				return 0;
			if (got < 0 && got != -EUCLEAN)
				err = got;
		}
		end = start + TAG_BYTES - 1;
	}
	return err ? err : -EUCLEAN;
}

static int open_file(const struct meta_options *options, const char *name,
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

static bool label_is_ours(struct copy *copy)
{
	struct label label;

	return !label_read(copy->fd, 0, &label) &&
	       !memcmp(label.identity.uuid, copy->options.identity.uuid,
		       UUID_BYTES);
}

int copy_open(const struct meta_options *options, struct copy **out)
{
	struct copy *copy;
	uint64_t size = 0;
	int err = open_file(options, COPY_FILE,
			    options->read_only ? O_RDONLY : O_RDWR, &copy);

	if (err)
		return err;
	err = label_is_ours(copy) ? find_last_seal(copy) : -EUCLEAN;
	if (!err)
		err = io_size(copy->fd, &size);
	if (!err && !options->read_only && size > copy->end)
		err = io_truncate(copy->fd, copy->end);
	if (err)
		copy_close(copy);
	else
		*out = copy;
	return err;
}

void copy_close(struct copy *copy)
{
	if (!copy)
		return;
	close(copy->fd);
	free(copy);
}

static int flush_group(struct copy *copy)
{
	if (!copy->waiting)
		return 0;

	size_t size = ZSTD_compress(
		copy->record.payload, PAYLOAD_BYTES_MAX, copy->group,
		copy->waiting * sizeof(*copy->group), ZSTD_LEVEL);
	int err = ZSTD_isError(size) ? -ENOMEM
				     : append_record(copy, PAGES_TAG, size);
	if (!err)
		copy->waiting = 0;
	return err;
}

int copy_add_page(struct copy *copy, uint32_t number, const uint8_t *page)
{
	int err = copy->waiting == GROUP_PAGES ? flush_group(copy) : 0;

	if (err)
		return err;
	copy->group[copy->waiting].number = htole32(number);
	memcpy(copy->group[copy->waiting++].bytes, page, DB_PAGE_BYTES);
	return 0;
}

int copy_seal(struct copy *copy, uint64_t commit, uint32_t database_pages)
{
	struct seal seal = copy->seal;
	int err = flush_group(copy);

	if (!err)
		err = io_sync(copy->fd); /* K1 */
	if (err)
		return err;

	seal.commit = commit;
	seal.database_pages = database_pages;
	if (!seal.first_pages) {
		seal.first_offset = copy->end;
		seal.first_pages = database_pages;
	}
	struct seal stored = swap_seal(seal);
	memcpy(copy->record.payload, &stored, sizeof(stored));
	err = append_record(copy, SEAL_TAG, sizeof(stored));
	if (!err)
		err = io_sync(copy->fd);
	if (!err)
		copy->seal = seal;
	return err;
}

uint64_t copy_commit(const struct copy *copy)
{
	return copy->seal.commit;
}

bool copy_is_loose(const struct copy *copy, unsigned percent)
{
	const struct seal *seal = &copy->seal;
	double base = (double)seal->first_offset;

	if (seal->database_pages < seal->first_pages)
		base *= (double)seal->database_pages /
			(double)seal->first_pages;
	return (double)copy->end > base * (100 + percent) / 100 + 16 * KIB;
}

static int add_database(struct copy *copy, int database_fd, uint64_t commit)
{
	uint8_t page[DB_PAGE_BYTES];
	uint64_t size = 0;
	int err = io_size(database_fd, &size);

	for (uint64_t at = 0; !err && at < size; at += DB_PAGE_BYTES) {
		uint32_t number = at / DB_PAGE_BYTES + 1;

		err = io_read(database_fd, page, sizeof(page), at);
		if (!err && !db_page_is_sound(copy->options.identity.uuid,
					      number, page))
			err = -EIO; /* K2 */
		if (!err)
			err = copy_add_page(copy, number, page);
	}
	return err ? err : copy_seal(copy, commit, size / DB_PAGE_BYTES);
}

static int fill_draft(struct copy *copy, uint64_t commit)
{
	struct label label = { .identity = copy->options.identity };
	int fd = io_open(copy->options.dir_fd, DATABASE_FILE, O_RDONLY);

	if (fd < 0)
		return fd;

	int err = label_write(copy->fd, 0, &label);
	if (!err)
		err = add_database(copy, fd, commit);
	close(fd);
	return err;
}

int copy_create(const struct meta_options *options, uint64_t commit,
		struct copy **out)
{
	struct copy *copy;
	int err = open_file(options, COPY_DRAFT_FILE,
			    O_RDWR | O_CREAT | O_TRUNC, &copy);

	if (err)
		return err;
	/* The reserve is for commits; this can wait until there is space. */
	copy->options.room = (struct io_room){ 0 };
	err = fill_draft(copy, commit);
	if (!err)
		err = io_rename(options->dir_fd, COPY_DRAFT_FILE, COPY_FILE);
	if (!err)
		err = io_sync(options->dir_fd);
	if (err) {
		io_remove(options->dir_fd, COPY_DRAFT_FILE);
		copy_close(copy);
		return err;
	}
	copy->options.room = options->room;
	*out = copy;
	return 0;
}

int copy_discard(const struct meta_options *options)
{
	int fd = io_open(options->dir_fd, COPY_FILE, O_RDWR);

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;

	int err = io_truncate(fd, LABEL_BYTES);
	if (!err)
		err = io_sync(fd);
	close(fd);
	return err;
}

static int write_group(struct copy *copy, size_t size, int database_fd)
{
	size_t plain = ZSTD_decompress(copy->group, GROUP_BYTES,
				       copy->record.payload, size);
	int err = 0;

	if (ZSTD_isError(plain) || plain % sizeof(*copy->group))
		return -EUCLEAN;
	for (size_t i = 0; !err && i < plain / sizeof(*copy->group); i++) {
		uint64_t number = le32toh(copy->group[i].number);

		if (number && number <= copy->seal.database_pages)
			err = io_write(database_fd, copy->group[i].bytes,
				       DB_PAGE_BYTES,
				       (number - 1) * DB_PAGE_BYTES);
	}
	return err;
}

static int write_database(struct copy *copy, int database_fd)
{
	for (uint64_t at = LABEL_BYTES; at < copy->end;) {
		int size = read_record(copy, at);
		int err = MIN(size, 0);

		if (!err && !memcmp(copy->record.tag, PAGES_TAG, TAG_BYTES))
			err = write_group(copy, size, database_fd);
		if (err)
			return err;
		at += HEADER_BYTES + size;
	}
	return io_sync(database_fd);
}

/* Leaves `copy` at the last seal with only sound records before it. */
static int reach_seal(struct copy *copy)
{
	uint64_t at = LABEL_BYTES;
	int size;

	copy->end = 0;
	for (; (size = read_record(copy, at)) >= 0; at += HEADER_BYTES + size)
		take_seal(copy, at, size);
	return size == -EUCLEAN && copy->end ? 0 : size;
}

int copy_replay(const struct meta_options *options, int database_fd,
		struct copy_replay *out)
{
	struct copy *copy;
	int err = open_file(options, COPY_FILE, O_RDONLY, &copy);

	if (err)
		return err;
	err = find_last_seal(copy);

	uint64_t last_end = copy->end;
	if (!err)
		err = reach_seal(copy);
	if (!err && database_fd >= 0)
		err = write_database(copy, database_fd);
	if (!err)
		*out = (struct copy_replay){
			.commit = copy->seal.commit,
			.whole = copy->end >= last_end && label_is_ours(copy),
		};
	copy_close(copy);
	return err;
}
