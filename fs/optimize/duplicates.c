#include "fs/optimize/duplicates.h"

#include <stdlib.h>
#include <string.h>

#include "cpu_ref/page.h"

/* Below this a page costs less than the extents that would share it. */
enum { WORTH_SHARING_BYTES = 128 };

struct __attribute__((packed)) index_entry {
	uint32_t key;
	uint32_t page_low;
	uint64_t ino : 56, page_high : 8; /* no inode is 0 */
};

int page_index_init(struct page_index *index, size_t pages)
{
	index->used = 0;
	index->capacity = pages / 3 * 4 + 64;
	index->entries = calloc(index->capacity, sizeof(*index->entries));
	return index->entries ? 0 : -ENOMEM;
}

void page_index_release(struct page_index *index)
{
	free(index->entries);
	index->entries = NULL;
}

/* Returns the entry for `key`, or the empty one where it belongs. */
static struct index_entry *find_entry(struct page_index *index, uint32_t key)
{
	size_t at = (uint64_t)key * index->capacity >> 32;

	while (index->entries[at].ino && index->entries[at].key != key)
		at = (at + 1) % index->capacity;
	return &index->entries[at];
}

static void set_entry(struct page_index *index, struct index_entry *entry,
		      const struct mapped_page *page)
{
	/* Files may have grown since the index was sized. */
	if (!entry->ino && index->used + 1 >= index->capacity / 8 * 7)
		return;
	index->used += !entry->ino;
	*entry = (struct index_entry){ .key = page_index_key(&page->info),
				       .page_low = (uint32_t)page->slot.page,
				       .page_high = page->slot.page >> 32,
				       .ino = page->slot.ino };
}

int page_index_try(struct page_index *index, struct page_slot slot,
		   const struct mapped_page *copy, struct mapped_page *out)
{
	int found = page_map_find(&index->originals, slot, slot.page + 1, out);

	if (found <= 0)
		return found;
	return out->info.crc == copy->info.crc &&
	       out->info.plain_bytes == copy->info.plain_bytes;
}

int page_index_look_up(struct page_index *index, const struct mapped_page *copy,
		       struct mapped_page *out)
{
	struct index_entry *entry =
		find_entry(index, page_index_key(&copy->info));
	struct page_slot slot = { entry->ino, (uint64_t)entry->page_high << 32 |
						      entry->page_low };
	int found = slot.ino ? page_index_try(index, slot, copy, out) : 0;

	if (!found)
		set_entry(index, entry, copy);
	return found;
}

static bool is_worth_sharing(const struct page_info *info)
{
	return info->encoded_bytes >= WORTH_SHARING_BYTES ||
	       info->plain_bytes < PAGE_BYTES;
}

/*
 * A frame may have been divided evenly among its pages, so the encoded size of
 * a solid page may overstate it. Encode such a page alone to see what it takes.
 */
static bool is_worth_sharing_alone(struct page_info info, const uint8_t *plain)
{
	uint8_t encoded[PAGE_BYTES];

	if (info.codec == CODEC_ZSTD)
		page_encode(plain, CODECS_AUTO, &(struct page_history){ 0 },
			    &info, encoded);
	return is_worth_sharing(&info);
}

bool pair_is_promising(const struct mapped_page *copy,
		       const struct mapped_page *original)
{
	return page_ref_number(original->ref) != page_ref_number(copy->ref) &&
	       is_worth_sharing(&copy->info);
}

void pairs_list_refs(struct page_pairs *pairs)
{
	for (size_t i = 0; i < pairs->count; i++) {
		pairs->refs[i] = pairs->copies[i].ref;
		pairs->refs[pairs->count + i] = pairs->originals[i].ref;
	}
}

static void keep_pair(struct page_pairs *pairs, size_t at)
{
	pairs->copies[pairs->count] = pairs->copies[at];
	pairs->originals[pairs->count++] = pairs->originals[at];
}

void pairs_keep_equal(struct page_pairs *pairs)
{
	size_t count = pairs->count;

	pairs->count = 0;
	for (size_t i = 0; i < count; i++)
		if (!pairs->results[i].err && !pairs->results[count + i].err &&
		    !memcmp(pairs->plain[i], pairs->plain[count + i],
			    PAGE_BYTES) &&
		    is_worth_sharing_alone(pairs->copies[i].info,
					   pairs->plain[i]))
			keep_pair(pairs, i);
}

int pairs_share(struct page_pairs *pairs, struct volume *volume)
{
	struct page_swap swaps[PAIRS_MAX];
	size_t count = pairs->count;

	for (size_t i = 0; i < count; i++)
		swaps[i] = (struct page_swap){
			.slot = pairs->copies[i].slot,
			.from = pairs->copies[i].ref,
			.to = pairs->originals[i].ref,
			.witness = pairs->originals[i].slot,
		};

	int err = rewrite_share(volume, swaps, count);
	pairs->count = 0;
	for (size_t i = 0; i < count; i++)
		if (swaps[i].done)
			keep_pair(pairs, i);
	return err;
}
