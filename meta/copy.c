#include "meta/copy.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/label.h"
#include "base/named.h"
#include "base/thread.h"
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
	BLOCK_BYTES = 4096, /* what a host writes at once */
	SKIPPABLE_HEADER_BYTES = 8,
	LOOSE_SLACK_BYTES = 32 * KIB,
	QUICK_CLOSE_BYTES = 16 * MIB,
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

static bool may_grow(const struct meta_options *options)
{
	return !options->copy_may_grow ||
	       options->copy_may_grow(options->room.arg);
}

static int append_record(struct copy *copy, const char *tag, size_t size)
{
	if (!may_grow(&copy->options))
		return -ENOSPC;
	memcpy(copy->record.tag, tag, TAG_BYTES);
	copy->record.payload_bytes = htole32(size);
	copy->record.crc = record_crc(copy, copy->end);

	int err = io_write(copy->fd, &copy->record, HEADER_BYTES + size,
			   copy->end);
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
	return err && err != -ENODATA ? err : -EUCLEAN;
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

/* -EUCLEAN unless the file starts with this store's label. */
static int check_label(int fd, const struct meta_options *options)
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

/* Takes in the filler that follows the last seal. -EUCLEAN if it has none. */
static int pass_filler(struct copy *copy)
{
	if (copy->end % BLOCK_BYTES == 0)
		return 0;

	int size = read_record(copy, copy->end);
	if (size < 0)
		return size;
	if (copy->end + HEADER_BYTES + size != roundup(copy->end, BLOCK_BYTES))
		return -EUCLEAN;
	copy->end += HEADER_BYTES + size;
	return 0;
}

static int cut_unsealed(struct copy *copy)
{
	uint64_t size = 0;
	int err = pass_filler(copy);

	if (!err || err == -EUCLEAN)
		err = io_size(copy->fd, &size);
	return err || size <= copy->end ? err
					: io_truncate(copy->fd, copy->end);
}

int copy_open(const struct meta_options *options, struct copy **out)
{
	struct copy *copy;
	int err = open_file(options, COPY_FILE,
			    options->read_only ? O_RDONLY : O_RDWR, &copy);

	if (err)
		return err;
	err = check_label(copy->fd, options);
	if (!err)
		err = find_last_seal(copy);
	if (!err && !options->read_only)
		err = cut_unsealed(copy);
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

static void *run_close(void *copy)
{
	copy_close(copy);
	return NULL;
}

void copy_close_later(struct copy_closer *closer, struct copy *copy)
{
	copy_closer_wait(closer);
	closer->is_running =
		copy && copy->end > QUICK_CLOSE_BYTES &&
		!thread_start(&closer->thread, "close", run_close, copy);
	if (!closer->is_running)
		copy_close(copy);
}

void copy_closer_wait(struct copy_closer *closer)
{
	if (closer->is_running)
		pthread_join(closer->thread, NULL);
	closer->is_running = false;
}

bool copy_has_name(const struct copy *copy, const char *name)
{
	return !named_check(copy->options.dir_fd, name, copy->fd);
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

/* K3: ends the block with a group of one page 0, which stands for no page. */
static int append_filler(struct copy *copy)
{
	static const struct numbered_page nothing;
	uint8_t *payload = copy->record.payload;

	if (copy->end % BLOCK_BYTES == 0)
		return 0;

	size_t used = ZSTD_compress(payload, PAYLOAD_BYTES_MAX, &nothing,
				    sizeof(nothing), ZSTD_LEVEL);
	if (ZSTD_isError(used))
		return -ENOMEM;

	uint64_t end = copy->end + HEADER_BYTES + used + SKIPPABLE_HEADER_BYTES;
	uint32_t gap = roundup(end, BLOCK_BYTES) - end;
	const uint32_t skippable[] = { htole32(ZSTD_MAGIC_SKIPPABLE_START),
				       htole32(gap) };

	memcpy(payload + used, skippable, sizeof(skippable));
	memset(payload + used + sizeof(skippable), 0, gap);
	return append_record(copy, PAGES_TAG, used + sizeof(skippable) + gap);
}

int copy_seal(struct copy *copy, uint64_t commit, uint32_t database_pages)
{
	struct seal seal = copy->seal;
	int err = flush_group(copy);

	if (!err)
		err = append_filler(copy);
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
		err = append_filler(copy);
	if (!err)
		err = io_sync(copy->fd);
	if (!err)
		copy->seal = seal;
	return err;
}

int copy_sync(struct copy *copy)
{
	return io_sync(copy->fd);
}

uint64_t copy_file_bytes(const struct copy *copy)
{
	return copy->end;
}

uint64_t copy_page_bytes(const struct copy *copy)
{
	return MIN(copy->seal.first_offset / MAX(copy->seal.first_pages, 1U),
		   (uint64_t)DB_PAGE_BYTES);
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
	return (double)copy->end >
	       base * (100 + percent) / 100 + LOOSE_SLACK_BYTES;
}

static int write_label(int fd, const struct meta_options *options)
{
	return label_write(fd, 0,
			   &(struct label){ .identity = options->identity });
}

int copy_draft_begin(const struct meta_options *options, struct copy **out)
{
	struct copy *copy;
	int err = may_grow(options)
			  ? open_file(options, COPY_DRAFT_FILE,
				      O_RDWR | O_CREAT | O_TRUNC, &copy)
			  : -ENOSPC;

	if (err)
		return err;
	err = write_label(copy->fd, options);
	if (err) {
		io_remove(options->dir_fd, COPY_DRAFT_FILE);
		copy_close(copy);
		return err;
	}
	*out = copy;
	return 0;
}

/* By a rename: a power cut may tear the block in which a file is cut. */
static int put_label_alone(const struct meta_options *options)
{
	int fd = io_open(options->dir_fd, COPY_DRAFT_FILE,
			 O_RDWR | O_CREAT | O_TRUNC);

	if (fd < 0)
		return fd;

	int err = write_label(fd, options);
	if (!err)
		err = io_sync(fd);
	close(fd);
	if (!err)
		err = io_rename(options->dir_fd, COPY_DRAFT_FILE, COPY_FILE);
	if (err)
		io_remove(options->dir_fd, COPY_DRAFT_FILE);
	return err;
}

static int cut_to_label(const struct meta_options *options)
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

int copy_discard(const struct meta_options *options)
{
	int err = put_label_alone(options);

	if (io_is_full(err))
		err = cut_to_label(options);
	/* On a host that copies on write, even that may need a block. */
	if (io_is_full(err))
		err = io_remove(options->dir_fd, COPY_FILE);
	return err ? err : io_sync(options->dir_fd);
}

int copy_is_discarded(const struct meta_options *options)
{
	uint64_t size = 0;
	int fd = io_open(options->dir_fd, COPY_FILE, O_RDONLY);

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;

	int err = io_size(fd, &size);
	if (!err)
		err = size == LABEL_BYTES ? check_label(fd, options) : -EUCLEAN;
	close(fd);
	if (err)
		return err == -EUCLEAN ? 0 : err;
	return 1;
}

static int write_group(struct copy *copy, size_t size, int database_fd)
{
	size_t plain = ZSTD_decompress(copy->group, GROUP_BYTES,
				       copy->record.payload, size);
	int err = 0;

	if (ZSTD_getErrorCode(plain) == ZSTD_error_memory_allocation)
		return -ENOMEM;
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

/* A power cut may tear the last filler, but then the WAL is still there. */
static int check_ends(struct copy *copy)
{
	uint64_t seal_offset = copy->end - HEADER_BYTES - sizeof(struct seal);
	uint64_t size = 0;
	int err = check_label(copy->fd, &copy->options);

	if (!err)
		err = io_size(copy->fd, &size);
	if (err || seal_offset % BLOCK_BYTES || size == copy->end ||
	    io_disk_bytes(copy->options.dir_fd, WAL_FILE))
		return err;
	return pass_filler(copy);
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
	if (!err) {
		int flaw = copy->end < last_end ? -EUCLEAN : check_ends(copy);

		*out = (struct copy_replay){ copy->seal.commit, !flaw };
		err = flaw == -EUCLEAN ? 0 : flaw;
	}
	copy_close(copy);
	return err;
}

/* Moves `*at` on to the next sound record, and returns its payload's size. */
static int find_record(struct copy *copy, uint64_t *at, uint64_t end)
{
	uint8_t *window = (uint8_t *)copy->group;

	while (*at + HEADER_BYTES <= end) {
		size_t size = MIN(end - *at, (uint64_t)GROUP_BYTES);
		uint64_t start = *at;
		int err = io_read(copy->fd, window, size, start);

		if (err)
			return err;
		for (; *at + TAG_BYTES <= start + size; ++*at) {
			const uint8_t *tag = window + (*at - start);

			if (memcmp(tag, PAGES_TAG, TAG_BYTES) != 0 &&
			    memcmp(tag, SEAL_TAG, TAG_BYTES) != 0)
				continue;

			int got = read_record(copy, *at);
			if (got != -EUCLEAN)
				return got;
		}
	}
	return -EUCLEAN;
}

/*
 * Whether the bytes up to `to` may have held a later form of an earlier page.
 */
static bool may_hide_pages(const struct copy *copy, uint64_t from, uint64_t to)
{
	return to > copy->seal.first_offset &&
	       to - from > HEADER_BYTES + sizeof(struct seal);
}

static int write_certain_pages(struct copy *copy, int database_fd)
{
	int err = 0;

	for (uint64_t at = LABEL_BYTES; !err && at < copy->end;) {
		uint64_t from = at;
		int size = read_record(copy, at);

		if (size == -EUCLEAN)
			size = find_record(copy, &at, copy->end);
		if (size < 0)
			return size == -EUCLEAN ? 0 : size;
		if (may_hide_pages(copy, from, at))
			err = io_truncate(database_fd, 0);
		if (!err && !memcmp(copy->record.tag, PAGES_TAG, TAG_BYTES))
			err = write_group(copy, size, database_fd);
		at += HEADER_BYTES + size;
	}
	return err;
}

int copy_salvage(const struct meta_options *options, int database_fd,
		 uint64_t *commit_out)
{
	struct copy *copy;
	int err = open_file(options, COPY_FILE, O_RDONLY, &copy);

	if (err)
		return err;
	err = find_last_seal(copy);

	bool is_sealed = !err;
	if (err == -EUCLEAN) {
		copy->seal = (struct seal){ .database_pages = INT32_MAX,
					    .first_offset = UINT64_MAX };
		err = io_size(copy->fd, &copy->end);
	}
	if (!err)
		err = write_certain_pages(copy, database_fd);
	if (!err && is_sealed)
		err = io_truncate(database_fd,
				  copy->seal.database_pages * DB_PAGE_BYTES);
	*commit_out = copy->seal.commit;
	copy_close(copy);
	return err;
}
