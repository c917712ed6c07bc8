/* Opens, appends to, seals and discards the metadata copy. */
#include "meta/copy.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/named.h"
#include "base/thread.h"
#include "meta/copy_records.h"

static int cut_unsealed(struct copy *copy)
{
	uint64_t size = 0;
	int err = copy_pass_filler(copy);

	if (!err || err == -EUCLEAN)
		err = io_size(copy->fd, &size);
	return err || size <= copy->end ? err
					: io_truncate(copy->fd, copy->end);
}

int copy_open(const struct meta_options *options, struct copy **out)
{
	struct copy *copy;
	int err = copy_open_file(options, COPY_FILE,
				 options->read_only ? O_RDONLY : O_RDWR, &copy);

	if (err)
		return err;
	err = copy_check_label(copy->fd, options);
	if (!err)
		err = copy_find_last_seal(copy);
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
	int err = ZSTD_isError(size)
			  ? -ENOMEM
			  : copy_append_record(copy, PAGES_TAG, size);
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

/*
 * K3: pads the file to the end of a block. The padding is a valid record that
 * holds only page 0, which stands for no page.
 */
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
	return copy_append_record(copy, PAGES_TAG,
				  used + sizeof(skippable) + gap);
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
	struct seal stored = copy_swap_seal(seal);
	memcpy(copy->record.payload, &stored, sizeof(stored));
	err = copy_append_record(copy, SEAL_TAG, sizeof(stored));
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

uint64_t copy_database_bytes(const struct copy *copy)
{
	return copy->seal.database_pages * DB_PAGE_BYTES;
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
	int err = copy_may_grow(options)
			  ? copy_open_file(options, COPY_DRAFT_FILE,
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

/*
 * Replaces the copy with a file that holds only the label. Renaming is safer
 * than truncating, since a power cut may tear the block in which a file is cut.
 */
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
		err = size == LABEL_BYTES ? copy_check_label(fd, options)
					  : -EUCLEAN;
	close(fd);
	if (err)
		return err == -EUCLEAN ? 0 : err;
	return 1;
}
