#include "meta/remains.h"

#include <stdlib.h>

#include "base/io.h"
#include "base/util.h"
#include "meta/db_page.h"

/* From SQLite's file format. A count of 0 stands for the size of the file. */
enum { HEADER_PAGE_COUNT_AT = 28, HEADER_PAGE_COUNT_BYTES = 4 };

/*
 * At least this many pages must agree on a foreign UUID. Two can agree merely
 * because they have swapped places.
 */
enum { WITNESSES_MIN = 3 };

static uint64_t offset_of(uint32_t number)
{
	return (uint64_t)(number - 1) * DB_PAGE_BYTES;
}

static int count_pages(int fd, uint32_t *out)
{
	uint64_t size = 0;
	int err = io_size(fd, &size);

	*out = MIN(size / DB_PAGE_BYTES, (uint64_t)INT32_MAX);
	return err;
}

/* Returns 1 for a sound page, and 0 for one that is bad or missing. */
static int read_page(int fd, uint32_t number, const uint8_t *uuid,
		     uint8_t *page)
{
	int err = io_read(fd, page, DB_PAGE_BYTES, offset_of(number));

	if (err)
		return err == -ENODATA ? 0 : err;
	return number != DB_LOCK_PAGE && db_page_is_sound(uuid, number, page);
}

/*
 * How a page's checksum differs from the right one. A CRC is linear, so under
 * another UUID every sound page differs in the same bits.
 */
static uint32_t skew_of(const uint8_t *uuid, uint32_t number,
			const uint8_t *page)
{
	uint32_t stored;

	memcpy(&stored, page + DB_CHECKSUM_AT, sizeof(stored));
	return stored ^ db_page_checksum(uuid, number, page);
}

static int compare_skews(const void *left, const void *right)
{
	const uint32_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

/*
 * Returns the most common skew, and sorts the array. The same bit flipped in
 * many pages also gives them one skew, so a single page with the right checksum
 * outvotes them all.
 */
static uint32_t commonest_skew(uint32_t *skews, uint32_t count)
{
	uint32_t best = 0, best_length = WITNESSES_MIN - 1, length = 0;

	qsort(skews, count, sizeof(*skews), compare_skews);
	for (uint32_t i = 0; skews[0] && i < count; i++) {
		length = i && skews[i] == skews[i - 1] ? length + 1 : 1;
		if (length > best_length) {
			best = skews[i];
			best_length = length;
		}
	}
	return best;
}

static int restamp(int fd, uint32_t pages, uint32_t skew)
{
	uint8_t page[DB_PAGE_BYTES];
	int err = 0;

	for (uint32_t number = 1; !err && number <= pages; number++) {
		err = io_read(fd, page, sizeof(page), offset_of(number));
		if (err)
			break;
		for (size_t i = 0; i < sizeof(skew); i++)
			page[DB_CHECKSUM_AT + i] ^= ((uint8_t *)&skew)[i];
		err = io_write(fd, page, sizeof(page), offset_of(number));
	}
	return err;
}

int remains_adopt(struct remains *remains, const uint8_t *uuid)
{
	uint8_t page[DB_PAGE_BYTES];
	uint32_t pages;
	int err = count_pages(remains->fd, &pages);
	uint32_t *skews = calloc(pages + 1, sizeof(*skews));

	if (!skews)
		return -ENOMEM;
	for (uint32_t i = 0; !err && i < pages; i++) {
		err = io_read(remains->fd, page, sizeof(page),
			      offset_of(i + 1));
		if (!err)
			skews[i] = skew_of(uuid, i + 1, page);
	}

	uint32_t skew = commonest_skew(skews, pages);
	remains->sound_pages = pages >= DB_LOCK_PAGE;
	for (uint32_t i = 0; i < pages; i++)
		remains->sound_pages += skews[i] == skew;
	remains->bad_pages = pages - MIN(pages, remains->sound_pages);
	remains->is_foreign = skew;
	free(skews);
	return err || !skew ? err : restamp(remains->fd, pages, skew);
}

/* Returns 0 at the first page that differs, and otherwise 1. */
static int compare_or_fill(struct remains *to, const struct remains *from,
			   const uint8_t *uuid, bool fill)
{
	uint8_t ours[DB_PAGE_BYTES], theirs[DB_PAGE_BYTES];
	uint32_t pages;
	int err = count_pages(from->fd, &pages);

	for (uint32_t number = 1; !err && number <= pages; number++) {
		int we_have = read_page(to->fd, number, uuid, ours);
		int they_have = read_page(from->fd, number, uuid, theirs);

		if (we_have < 0 || they_have < 0)
			return MIN(we_have, they_have);
		if (we_have && they_have &&
		    memcmp(ours, theirs, DB_PAGE_BYTES) != 0)
			return 0;
		if (fill && they_have && !we_have)
			err = io_write(to->fd, theirs, DB_PAGE_BYTES,
				       offset_of(number));
	}
	return err ? err : 1;
}

int remains_pool(struct remains *to, const struct remains *from,
		 const uint8_t *uuid)
{
	bool is_foreign = to->sound_pages ? to->is_foreign : from->is_foreign;
	int agree = compare_or_fill(to, from, uuid, false);

	if (agree > 0)
		agree = compare_or_fill(to, from, uuid, true);
	if (agree <= 0)
		return agree;

	int err = remains_adopt(to, uuid);
	to->is_foreign = is_foreign;
	return err ? err : 1;
}

int remains_mend_schema(const struct remains *remains, int model_fd,
			const uint8_t *uuid)
{
	uint8_t page[DB_PAGE_BYTES];
	int is_sound = read_page(remains->fd, 1, uuid, page);

	if (is_sound)
		return MIN(is_sound, 0);

	int err = io_read(model_fd, page, sizeof(page), 0);
	if (err)
		return err;
	memset(page + HEADER_PAGE_COUNT_AT, 0, HEADER_PAGE_COUNT_BYTES);
	db_page_stamp(uuid, 1, page);
	return io_write(remains->fd, page, sizeof(page), 0);
}
