/*
 * Maps the pages of files to stored pages, from the committed tables alone. It
 * caches a few rows, so on a live volume an answer may be out of date.
 */
#ifndef FS_SCAN_PAGE_MAP_H
#define FS_SCAN_PAGE_MAP_H

#include "fs/volume/rewrite.h"

struct mapped_page {
	struct page_slot slot;
	struct page_ref ref;
	struct page_info info;
	uint64_t pack;
	uint8_t effort; /* of its run */
	bool shared;
};

struct mapped_page mapped_page_of(const struct meta_run *run, unsigned index,
				  struct page_slot slot);

/* Starts zeroed but for `db`. */
struct page_map {
	struct meta_db *db;
	uint64_t ino, first_page, end_page; /* the range of `extents` */
	int count, at;
	struct meta_extent extents[SEGMENT_PAGES];
	struct meta_run run;
};

/*
 * Finds the first page from `slot` and before `end_page` that is neither a hole
 * nor lost. Returns 1, or 0 if there is none.
 */
int page_map_find(struct page_map *map, struct page_slot slot,
		  uint64_t end_page, struct mapped_page *out);

/*
 * Numbers a stored page for a bitset, so that each word of the set is one run.
 */
static inline uint64_t page_ref_number(struct page_ref ref)
{
	return ref.run * RUN_PAGES + ref.index;
}

#endif
