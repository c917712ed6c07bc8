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

/* Each page needs a byte to its name, so a tiny frame gets a skippable one. */
static size_t pad(uint8_t *frame, size_t size, size_t pages)
{
	const uint32_t header[] = { htole32(SKIPPABLE_MAGIC), htole32(pages) };

	if (size >= pages)
		return size;
	memcpy(frame + size, header, sizeof(header));
	memset(frame + size + sizeof(header), 0, pages);
	return size + sizeof(header) + pages;
}

int solid_run_encode(struct meta_run *run, const uint8_t *plain, int level,
		     uint8_t *frame)
{
	size_t plain_bytes = solid_run_plain_at(run, run->count);
	size_t size = 0, pages = 0;
	int err = solid_encode(plain, plain_bytes, level, frame, plain_bytes,
			       &size);

	if (err)
		return err;
	for (unsigned i = 0; i < run->count; i++)
		pages += run->pages[i].plain_bytes != 0;
	size = pad(frame, size, pages);
	if (size > plain_bytes)
		return -ENOSPC;

	/* One byte each, and the rest in proportion to what is left of each. */
	uint64_t to_share = size - pages, weight = plain_bytes - pages;
	for (unsigned i = 0; i < run->count; i++) {
		struct page_info *page = &run->pages[i];

		if (!page->plain_bytes) {
			*page = (struct page_info){ 0 };
			continue;
		}

		uint64_t own = page->plain_bytes - 1;
		uint64_t share = weight ? to_share * own / weight : 0;

		page->encoded_bytes = 1 + share;
		page->codec = CODEC_ZSTD;
		page->param = level;
		to_share -= share;
		weight -= own;
	}
	run->kind = RUN_SOLID;
	run->effort = MAX(run->effort, level);
	return 0;
}
