#include "fs/volume/segments.h"

#include <stdlib.h>

#include "fs/volume/budget.h"
#include "fs/volume/commit.h"
#include "fs/volume/inodes.h"

static bool may_have_rows(const struct inode *inode, uint64_t first_page)
{
	return inode->row.pages && (inode->row.trimming ||
				    first_page * PAGE_BYTES < inode->row.size);
}

static int load(struct volume *volume, uint64_t ino, uint64_t first_page,
		struct segment *segment)
{
	struct meta_extent rows[SEGMENT_PAGES];
	int count = meta_extent_list(volume->reader, ino, first_page,
				     first_page + SEGMENT_PAGES, rows,
				     SEGMENT_PAGES);

	for (int i = 0; i < count; i++) {
		uint64_t *slots = &segment->slots[rows[i].page - first_page];
		struct page_ref ref = { rows[i].run, rows[i].index };

		for (unsigned at = 0; at < rows[i].count; at++, ref.index++)
			slots[at] = ref.run == RUN_LOST ? SLOT_LOST
							: slot_of_ref(ref);
	}
	return MIN(count, 0);
}

int segment_get(struct volume *volume, const struct inode *inode, uint64_t page,
		struct segment **out)
{
	uint64_t ino = inode->row.ino, first = page - page % SEGMENT_PAGES;
	struct segment *segment =
		cache_find(&volume->cache, CACHED_SEGMENT, ino, first);

	if (!segment) {
		segment = calloc(1, sizeof(*segment));
		if (!segment)
			return -ENOMEM;

		int err = may_have_rows(inode, first)
				  ? load(volume, ino, first, segment)
				  : 0;
		if (err) {
			free(segment);
			return err;
		}
		segment->cached.kind = CACHED_SEGMENT;
		segment->cached.bytes = sizeof(*segment);
		cache_add(&volume->cache, &segment->cached, ino, first);
	}
	*out = segment;
	return 0;
}

int segment_skip_empty(struct volume *volume, const struct inode *inode,
		       uint64_t *page, uint64_t end_page)
{
	uint64_t ino = inode->row.ino, first = *page - *page % SEGMENT_PAGES;
	struct meta_extent row;

	if (!inode->row.pages || *page >= end_page) {
		*page = end_page;
		return 0;
	}

	struct tree_node *cached =
		tree_from(&volume->cache.trees[CACHED_SEGMENT], ino, first);
	uint64_t next = cached ? MIN(cached->minor, end_page) : end_page;
	int count = next > first ? meta_extent_list(volume->reader, ino, first,
						    next, &row, 1)
				 : 0;
	if (count < 0)
		return count;
	*page = MAX(*page, count ? row.page : next);
	return 0;
}

void segment_set(struct volume *volume, struct inode *inode,
		 struct segment *segment, uint64_t page, uint64_t slot)
{
	uint64_t *at = &segment->slots[page % SEGMENT_PAGES], old = *at;

	if (slot == old)
		return;
	cache_change(volume, &segment->cached);
	inode_change(volume, inode, 0);
	budget_count_slot(volume->epochs.open, segment, page % SEGMENT_PAGES,
			  slot);
	inode->row.pages += (slot != SLOT_HOLE) - (old != SLOT_HOLE);
	*at = slot;
	if (slot_dirty(old))
		dirty_abandon(volume, slot_dirty(old));
	else if (old != SLOT_HOLE)
		commit_count_freed(volume);
	if (slot_dirty(slot))
		dirty_submit(volume, slot_dirty(slot), at);
}

int segments_clear(struct volume *volume, struct inode *inode, uint64_t *page,
		   uint64_t end_page)
{
	uint64_t most_leaves = volume->epochs.open->leaves + BUDGET_STEP_LEAVES;

	for (int step = 0; step < BUDGET_STEP_SEGMENTS; step++) {
		struct segment *segment;
		int err = segment_skip_empty(volume, inode, page, end_page);

		if (err || *page >= end_page)
			return err;
		err = segment_get(volume, inode, *page, &segment);
		if (err)
			return err;

		uint64_t end = MIN(segment_end(*page), end_page);
		for (; *page < end; ++*page) {
			if (volume->epochs.open->leaves >= most_leaves)
				return 1;
			segment_set(volume, inode, segment, *page, SLOT_HOLE);
		}
	}
	return 1;
}
