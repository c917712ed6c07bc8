/* Rebuilds a database from the metadata copy, for verify and repair. */
#include <fcntl.h>
#include <zstd_errors.h>

#include "meta/copy_records.h"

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
		int size = copy_read_record(copy, at);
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
	for (; (size = copy_read_record(copy, at)) >= 0;
	     at += HEADER_BYTES + size)
		copy_take_seal(copy, at, size);
	return size == -EUCLEAN && copy->end ? 0 : size;
}

/*
 * Checks the label and the filler after the last seal. A power cut may tear
 * that filler, so a bad one counts as damage only once the WAL has been
 * emptied.
 */
static int check_ends(struct copy *copy)
{
	uint64_t seal_offset = copy->end - HEADER_BYTES - sizeof(struct seal);
	uint64_t size = 0;
	int err = copy_check_label(copy->fd, &copy->options);

	if (!err)
		err = io_size(copy->fd, &size);
	if (err || seal_offset % BLOCK_BYTES || size == copy->end ||
	    io_disk_bytes(copy->options.dir_fd, WAL_FILE))
		return err;
	return copy_pass_filler(copy);
}

int copy_replay(const struct meta_options *options, int database_fd,
		struct copy_replay *out)
{
	struct copy *copy;
	int err = copy_open_file(options, COPY_FILE, O_RDONLY, &copy);

	if (err)
		return err;
	err = copy_find_last_seal(copy);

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

			int got = copy_read_record(copy, *at);
			if (got != -EUCLEAN)
				return got;
		}
	}
	return -EUCLEAN;
}

/*
 * Whether the damaged bytes between `from` and `to` may have held a newer
 * version of a page that has already been written. None of those is then
 * certain.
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
		int size = copy_read_record(copy, at);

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
	int err = copy_open_file(options, COPY_FILE, O_RDONLY, &copy);

	if (err)
		return err;
	err = copy_find_last_seal(copy);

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
