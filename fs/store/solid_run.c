#include "fs/store/solid_run.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "cpu_ref/solid.h"

enum { SKIPPABLE_MAGIC = 0x184D2A50 };

uint32_t solid_run_plain_at(const struct meta_run *run, unsigned index)
{
	uint32_t at = 0;

	for (unsigned i = 0; i < index; i++)
		at += run->pages[i].plain_bytes;
	return at;
}

/*
 * Every page needs a share of at least one byte. So a frame with fewer bytes
 * than pages is padded with a skippable frame.
 */
static size_t pad(uint8_t *frame, size_t size, size_t pages)
{
	const uint32_t header[] = { htole32(SKIPPABLE_MAGIC), htole32(pages) };

	if (size >= pages)
		return size;
	memcpy(frame + size, header, sizeof(header));
	memset(frame + size + sizeof(header), 0, pages);
	return size + sizeof(header) + pages;
}

static unsigned count_pages(const struct meta_run *run)
{
	unsigned pages = 0;

	for (unsigned i = 0; i < run->count; i++)
		pages += run->pages[i].plain_bytes != 0;
	return pages;
}

/*
 * The pages' weights do not add up to the frame's size, because the frame was
 * made at another level and with longer blocks. Each page takes a part of the
 * difference in proportion to this function. It is 0 for a page that does not
 * compress, since such a page takes the same space at any level.
 */
static int64_t flexibility(uint32_t weight, uint32_t plain_bytes)
{
	return plain_bytes ? weight * (plain_bytes - weight) / plain_bytes : 0;
}

int solid_run_share_out(struct meta_run *run, const uint8_t *plain,
			uint32_t frame_bytes)
{
	uint32_t sizes[RUN_PAGES] = { 0 }, weights[RUN_PAGES];

	for (unsigned i = 0; i < run->count; i++)
		sizes[i] = run->pages[i].plain_bytes;

	int err = solid_weigh(plain, sizes, run->count, weights);
	if (err)
		return err;

	/* These five are sums over the pages that have no share yet. */
	int64_t left = frame_bytes, pages = count_pages(run);
	int64_t size = 0, weight = 0, flexible = 0;
	for (unsigned i = 0; i < run->count; i++) {
		weights[i] = MIN(weights[i], sizes[i]);
		size += sizes[i];
		weight += weights[i];
		flexible += flexibility(weights[i], sizes[i]);
	}
	for (unsigned i = 0; i < run->count; i++) {
		if (!sizes[i])
			continue;

		int64_t own = flexibility(weights[i], sizes[i]);
		int64_t share = weights[i] +
				(own ? (left - weight) * own / flexible : 0);

		size -= sizes[i];
		pages--;
		/* Every share, later ones too, is from 1 to the plain size. */
		share = MAX(share, MAX(1, left - size));
		share = MIN(share, MIN(sizes[i], left - pages));
		run->pages[i].encoded_bytes = share;
		left -= share;
		weight -= weights[i];
		flexible -= own;
	}
	return 0;
}

bool solid_run_has_even_shares(const struct meta_run *run)
{
	unsigned pages = count_pages(run);
	uint64_t to_share = meta_run_bytes(run, RUN_ALL) - pages;
	uint64_t weight = solid_run_plain_at(run, run->count) - pages;

	/* One byte each, and the rest in proportion to what is left of each. */
	for (unsigned i = 0; i < run->count; i++) {
		if (!run->pages[i].plain_bytes)
			continue;

		uint64_t own = run->pages[i].plain_bytes - 1;
		uint64_t share = weight ? to_share * own / weight : 0;

		if (run->pages[i].encoded_bytes != 1 + share)
			return false;
		to_share -= share;
		weight -= own;
	}
	return true;
}

int solid_run_encode(struct meta_run *run, const uint8_t *plain, int level,
		     uint8_t *frame)
{
	size_t plain_bytes = solid_run_plain_at(run, run->count);
	size_t size = 0;
	int err = solid_encode(plain, plain_bytes, level, frame, plain_bytes,
			       &size);

	if (err)
		return err;
	size = pad(frame, size, count_pages(run));
	err = size > plain_bytes ? -ENOSPC
				 : solid_run_share_out(run, plain, size);
	if (err)
		return err;
	for (unsigned i = 0; i < run->count; i++) {
		struct page_info *page = &run->pages[i];

		if (page->plain_bytes) {
			page->codec = CODEC_ZSTD;
			page->param = level;
		} else {
			*page = (struct page_info){ 0 };
		}
	}
	run->kind = RUN_SOLID;
	run->effort = MAX(run->effort, level);
	return 0;
}
