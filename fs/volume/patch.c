#include "fs/volume/patch.h"

#include <string.h>
#include <sys/param.h>

#include "base/crc.h"
#include "fs/volume/commit.h"
#include "fs/volume/encode.h"
#include "fs/volume/runs.h"
#include "fs/volume/segments.h"
#include "fs/volume/trim.h"

/* Below this, copying is quicker than dropping the lock for it. */
enum { UNLOCKED_COPY_PAGES = 4 };

/* The part of one page that a patch covers. */
struct span {
	uint64_t page;
	size_t from, to;
};

void patch_init(struct patch *patch, uint64_t ino, uint64_t offset, size_t size,
		const void *bytes)
{
	patch->ino = ino;
	patch->offset = offset;
	patch->size = size;
	patch->bytes = bytes;
	patch->is_write_back = false;
	patch->need = bytes ? NEED_TO_GROW : NEED_TO_ALTER;
	patch->count =
		size ? howmany(offset % PAGE_BYTES + size, PAGE_BYTES) : 0;
	patch->fetched[0] = patch->fetched[1] = SLOT_HOLE;
}

static struct span span_at(const struct patch *patch, size_t at)
{
	uint64_t page = patch->offset / PAGE_BYTES + at;
	uint64_t start = page * PAGE_BYTES, end = patch->offset + patch->size;

	return (struct span){ page, MAX(patch->offset, start) - start,
			      MIN(end - start, (uint64_t)PAGE_BYTES) };
}

static bool is_whole(struct span span)
{
	return span.to - span.from == PAGE_BYTES;
}

static struct segment **segment_at(struct patch *patch, uint64_t page)
{
	return &patch->segments[page / SEGMENT_PAGES -
				patch->offset / PAGE_BYTES / SEGMENT_PAGES];
}

/* Lays the new bytes over what the page holds, and checksums it. */
static void fill(struct patch *patch, size_t at)
{
	struct dirty_page *page = patch->pages[at];
	struct span span = span_at(patch, at);
	size_t size = span.to - span.from;

	if (patch->bytes)
		memcpy(page->plain + span.from,
		       patch->bytes + (span.page * PAGE_BYTES + span.from -
				       patch->offset),
		       size);
	else
		memset(page->plain + span.from, 0, size);
	page->ino = patch->ino;
	page->page = span.page;
	patch->is_zero[at] = page_is_zero(page->plain);
	if (!patch->is_zero[at])
		page->info.crc = crc32c(0, page->plain, PAGE_BYTES);
}

static int allocate(struct volume *volume, struct patch *patch)
{
	uint64_t bytes = patch->count * PAGE_BYTES;
	int err = encode_throttle(volume);

	if (!err)
		err = space_claim(volume, bytes, patch->need);
	if (err)
		return err;
	err = dirty_allocate(volume, patch->pages, patch->count);
	if (err) {
		packs_unclaim(volume->packs, bytes);
		return err;
	}

	if (patch->count >= UNLOCKED_COPY_PAGES)
		volume_leave(volume, 0);
	for (size_t at = 0; at < patch->count; at++)
		if (is_whole(span_at(patch, at)))
			fill(patch, at);
	if (patch->count >= UNLOCKED_COPY_PAGES)
		volume_enter(volume);
	return 0;
}

/* Reads a stored page. That drops the lock, so success is MISSED too. */
static int fetch(struct volume *volume, uint64_t slot, uint8_t *plain,
		 uint64_t *fetched)
{
	struct page_place place = { .plain = plain };
	int err = run_locate(volume, slot_ref(slot), &place);

	if (err)
		return err == -ENOENT ? -EIO : err;
	volume_leave(volume, 0);
	err = fetch_pages(volume->fetcher, &place, 1, CODEC_URGENT);
	volume_enter(volume);
	*fetched = slot;
	return err ? err : MISSED;
}

/* Loads the old bytes of a page that is covered only in part. May miss. */
static int load_edge(struct volume *volume, struct patch *patch, size_t at)
{
	struct span span = span_at(patch, at);
	uint64_t slot = segment_slot(*segment_at(patch, span.page), span.page);
	uint64_t *fetched = &patch->fetched[at != 0];
	uint8_t *plain = patch->pages[at]->plain;
	/*
	 * If the patch covers all that the file has of this page, the old page
	 * is not read, so even a damaged one can be overwritten.
	 */
	bool covers_all = !span.from && span.page * PAGE_BYTES + span.to >=
						patch->inode->row.size;

	if (is_whole(span))
		return 0;
	if (slot_is_stored(slot) && !covers_all)
		return *fetched == slot ? 0
					: fetch(volume, slot, plain, fetched);
	*fetched = SLOT_HOLE;
	if (slot_dirty(slot) && !covers_all)
		memcpy(plain, slot_dirty(slot)->plain, PAGE_BYTES);
	else
		memset(plain, 0, PAGE_BYTES);
	return 0;
}

/* May miss. */
static int gather(struct volume *volume, struct patch *patch)
{
	uint64_t first = patch->offset / PAGE_BYTES;
	int result =
		trim_get_file(volume, patch->ino, patch->need, &patch->inode);

	if (!patch->count)
		return result;
	for (uint64_t page = first; !result && page < first + patch->count;
	     page = segment_end(page))
		result = segment_get(volume, patch->inode, page,
				     segment_at(patch, page));
	if (!result)
		result = load_edge(volume, patch, 0);
	if (!result && patch->count > 1)
		result = load_edge(volume, patch, patch->count - 1);
	return result;
}

int patch_prepare(struct volume *volume, struct patch *patch)
{
	int result = patch->count ? allocate(volume, patch) : 0;

	if (result)
		return result;
	result = RETRY_ON_MISS(gather(volume, patch));
	if (result)
		dirty_free(volume, patch->pages, patch->count);
	else
		patch->old_file_size = patch->inode->row.size;
	return result;
}

/*
 * A write is sequential if it ends the file, as appends and small files do, or
 * once it and the writes that it continues are as long as a run.
 */
static bool note_write(const struct patch *patch, uint64_t file_size)
{
	struct inode *inode = patch->inode;

	if (patch->offset != inode->streak_end)
		inode->streak_start = patch->offset;
	inode->streak_end = patch->offset + patch->size;

	bool appends = patch->offset <= patch->old_file_size &&
		       inode->streak_end == file_size;
	return appends || inode->streak_end - inode->streak_start >= RUN_BYTES;
}

static struct dirty_encoding choose_encoding(struct volume *volume,
					     const struct patch *patch,
					     uint64_t file_size)
{
	struct policy policy =
		policy_of_inode(&patch->inode->row, &volume->policies.base);
	bool is_sequential = patch->bytes && note_write(patch, file_size);
	bool is_solid = is_sequential && policy.codec == POLICY_CODEC_ZSTD &&
			policy.solid != POLICY_SOLID_NEVER;

	return (struct dirty_encoding){
		.solid_level = is_solid ? policy.codec_level : 0,
		.codecs = policy.codec == POLICY_CODEC_LZ4 ? CODECS_LZ4
							   : CODECS_AUTO,
	};
}

static bool is_committed(struct volume *volume, uint64_t slot)
{
	return slot_is_stored(slot) &&
	       slot_ref(slot).run <
		       commit_last(volume)->counters.of[COUNTER_NEXT_RUN];
}

/* Writing the rest of a page that was begun earlier replaces nothing. */
static bool fills_gap(const struct patch *patch, size_t at)
{
	static const uint8_t zeros[PAGE_BYTES];
	struct span span = span_at(patch, at);

	return !is_whole(span) && !memcmp(patch->pages[at]->plain + span.from,
					  zeros, span.to - span.from);
}

/*
 * Databases and disk images write whole sectors. Linkers and archivers write at
 * any byte, and often come back to a page while they make a file. So such a
 * write counts only if the page has been committed.
 */
void patch_count_overwrites(struct volume *volume, struct patch *patch)
{
	struct inode *inode = patch->inode;
	bool is_in_sectors =
		patch->offset % DEV_BSIZE == 0 && patch->size % DEV_BSIZE == 0;

	if (patch->offset >= inode->row.size)
		return;
	for (size_t at = 0; at < patch->count; at++) {
		uint64_t page = span_at(patch, at).page;
		uint64_t slot = segment_slot(*segment_at(patch, page), page);
		bool has_data = is_in_sectors ? slot != SLOT_HOLE
					      : is_committed(volume, slot);

		if (has_data && !fills_gap(patch, at))
			inode->row.overwritten_pages++;
	}
}

void patch_apply(struct volume *volume, struct patch *patch, uint64_t file_size)
{
	struct dirty_encoding encoding =
		choose_encoding(volume, patch, file_size);

	for (size_t at = 0; at < patch->count; at++) {
		struct dirty_page *page = patch->pages[at];
		struct span span = span_at(patch, at);
		struct segment *segment = *segment_at(patch, span.page);
		uint64_t slot = SLOT_HOLE;

		if (!is_whole(span))
			fill(patch, at);
		if (!patch->is_zero[at] && span.page * PAGE_BYTES < file_size) {
			page->info.plain_bytes =
				MIN(file_size - span.page * PAGE_BYTES,
				    (uint64_t)PAGE_BYTES);
			page->encoding = encoding;
			page->is_deferred =
				patch->is_write_back &&
				dirty_may_defer(
					volume,
					segment_slot(segment, span.page));
			patch->pages[at] = NULL;
			slot = (uintptr_t)page;
		}
		segment_set(volume, patch->inode, segment, span.page, slot);
	}
	dirty_free(volume, patch->pages, patch->count);
	encode_notify(volume);
}
