/*
 * Where a file's pages are. A segment has a slot for each of SEGMENT_PAGES
 * pages, which holds a hole, a stored page or the address of a dirty one.
 */
#ifndef FS_VOLUME_SEGMENTS_H
#define FS_VOLUME_SEGMENTS_H

#include "fs/volume/state.h"

enum { SLOT_HOLE = 0, SLOT_LOST = 1 };

#define FILE_PAGES_MAX (FILE_BYTES_MAX / PAGE_BYTES)

static inline uint64_t slot_of_ref(struct page_ref ref)
{
	return (ref.run * RUN_PAGES + ref.index) << 1 | 1;
}

/* True of SLOT_LOST too, whose run is RUN_LOST. */
static inline bool slot_is_stored(uint64_t slot)
{
	return slot & 1;
}

static inline struct page_ref slot_ref(uint64_t slot)
{
	return (struct page_ref){ (slot >> 1) / RUN_PAGES,
				  (slot >> 1) % RUN_PAGES };
}

/* NULL unless it holds a dirty page. */
static inline struct dirty_page *slot_dirty(uint64_t slot)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return slot_is_stored(slot) ? NULL : (void *)(uintptr_t)slot;
}

static inline uint64_t segment_slot(const struct segment *segment,
				    uint64_t page)
{
	return segment->slots[page % SEGMENT_PAGES];
}

/* The first page of the segment after that of `page`. */
static inline uint64_t segment_end(uint64_t page)
{
	return (page / SEGMENT_PAGES + 1) * SEGMENT_PAGES;
}

/* Gets the segment that contains `page`. May miss. */
int segment_get(struct volume *volume, const struct inode *inode, uint64_t page,
		struct segment **out);

/* Advances `*page` past segments that are surely empty, up to `end_page`. May
 * miss. */
int segment_skip_empty(struct volume *volume, const struct inode *inode,
		       uint64_t *page, uint64_t end_page);

/*
 * Sets a page's slot, frees what it held, and updates the inode's page count.
 */
void segment_set(struct volume *volume, struct inode *inode,
		 struct segment *segment, uint64_t page, uint64_t slot);

/*
 * Makes holes from `*page`, which it advances, to `end_page`. Returns 1 after a
 * bounded step with more to do. It may miss after making some of the holes.
 */
int segments_clear(struct volume *volume, struct inode *inode, uint64_t *page,
		   uint64_t end_page);

#endif
