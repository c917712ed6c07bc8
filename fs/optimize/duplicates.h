/*
 * The steps that make identical pages one, for the optimize command and the
 * background optimizer. Stored checksums find candidates, with no read of the
 * packs, and a comparison of the bytes decides.
 */
#ifndef FS_OPTIMIZE_DUPLICATES_H
#define FS_OPTIMIZE_DUPLICATES_H

#include "fs/scan/scan.h"

/* Maps each checksum to the first page of a file that was found with it. */
struct page_index {
	struct index_entry *entries;
	size_t capacity, used;
	struct page_map originals; /* the caller sets this */
};

/* Makes room for `pages` entries. Once it is full it takes no new checksums. */
int page_index_init(struct page_index *index, size_t pages);
void page_index_release(struct page_index *index);

static inline uint32_t page_index_key(const struct page_info *info)
{
	return info->crc ^ info->plain_bytes;
}

/* Returns 1 if the page in `slot` has the checksum and the size of `copy`. */
int page_index_try(struct page_index *index, struct page_slot slot,
		   const struct mapped_page *copy, struct mapped_page *out);

/* Returns 1 if the index has such a page. Otherwise it adds `copy`. */
int page_index_look_up(struct page_index *index, const struct mapped_page *copy,
		       struct mapped_page *out);

/* Whether to compare the two. They may be one page already, or too small. */
bool pair_is_promising(const struct mapped_page *copy,
		       const struct mapped_page *original);

enum { PAIRS_MAX = 64 };

/* Pages to compare. The arrays for reading have the copies first. */
struct page_pairs {
	size_t count;
	struct mapped_page copies[PAIRS_MAX], originals[PAIRS_MAX];
	struct page_ref refs[2 * PAIRS_MAX];
	struct page_result results[2 * PAIRS_MAX];
	uint8_t plain[2 * PAIRS_MAX][PAGE_BYTES];
};

/* Fills in `refs`, of which the caller then reads twice `count`. */
void pairs_list_refs(struct page_pairs *pairs);

/* Keeps only the pairs that are equal and worth sharing. It takes no lock. */
void pairs_keep_equal(struct page_pairs *pairs);

/* Points each copy at its original, and keeps the pairs where that worked. */
int pairs_share(struct page_pairs *pairs, struct volume *volume);

#endif
