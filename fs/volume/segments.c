#include "fs/volume/segments.h"

#include <stdlib.h>

#include "fs/volume/budget.h"
#include "fs/volume/commit.h"
#include "fs/volume/inodes.h"
#include "fs/volume/readers.h"

static bool may_have_rows(const struct inode *inode, uint64_t first_page)
{
	return inode->row.pages && (inode->row.trimming ||
				    first_page * PAGE_BYTES < inode->row.size);
}

static struct segment *find(struct volume *volume, uint64_t ino, uint64_t page)
{
	return cache_find(&volume->cache, CACHED_SEGMENT, ino,
			  page - page % SEGMENT_PAGES);
}

static struct segment *allocate(void)
{
	struct segment *segment = calloc(1, sizeof(*segment));

	if (segment) {
		segment->cached.kind = CACHED_SEGMENT;
		segment->cached.bytes = sizeof(*segment);
	}
	return segment;
}

/* Runs without the lock. */
static int read_segment(struct meta_db *db, uint64_t ino, uint64_t first_page,
			struct segment **out)
{
	struct meta_extent rows[SEGMENT_PAGES];
	int count = meta_extent_list(db, ino, first_page,
				     first_page + SEGMENT_PAGES, rows,
				     SEGMENT_PAGES);

	if (count < 0)
		return count;
	*out = allocate();
	if (!*out)
		return -ENOMEM;
	for (int i = 0; i < count; i++) {
		uint64_t *slots = &(*out)->slots[rows[i].page - first_page];
		struct page_ref ref = { rows[i].run, rows[i].index };

		for (unsigned at = 0; at < rows[i].count; at++, ref.index++)
			slots[at] = ref.run == RUN_LOST ? SLOT_LOST
							: slot_of_ref(ref);
	}
	return 0;
}

static struct query query_for(uint64_t ino, uint64_t page, uint64_t end_page)
{
	return (struct query){ .kind = CACHED_SEGMENT,
			       .majors = { ino, ino + 1 },
			       .minors = { page, end_page } };
}

/* Takes over `segment`. By V1, one that is cached may be newer than it. */
static void add_loaded(struct volume *volume, uint64_t ino, uint64_t first_page,
		       struct segment *segment)
{
	if (find(volume, ino, first_page))
		free(segment);
	else
		cache_add(&volume->cache, &segment->cached, ino, first_page);
}

static int load(struct volume *volume, uint64_t ino, uint64_t first_page)
{
	struct query query = query_for(ino, first_page, first_page + 1);
	struct segment *segment = NULL;
	int err = read_segment(query_begin(volume, &query), ino, first_page,
			       &segment);

	if (query_end(volume, &query) && segment)
		add_loaded(volume, ino, first_page, segment);
	else
		free(segment);
	return err ? err : MISSED;
}

int segment_get(struct volume *volume, const struct inode *inode, uint64_t page,
		struct segment **out)
{
	uint64_t ino = inode->row.ino, first = page - page % SEGMENT_PAGES;
	struct segment *segment = find(volume, ino, first);

	if (!segment && may_have_rows(inode, first))
		return load(volume, ino, first);
	if (!segment) {
		segment = allocate();
		if (!segment)
			return -ENOMEM;
		cache_add(&volume->cache, &segment->cached, ino, first);
	}
	*out = segment;
	return 0;
}

/* The start of the first cached segment from `page` on, up to `end_page`. */
static uint64_t next_cached(struct volume *volume, uint64_t ino, uint64_t page,
			    uint64_t end_page)
{
	const struct tree_node *next =
		tree_from(&volume->cache.trees[CACHED_SEGMENT], ino, page);

	return next ? MIN(next->minor, end_page) : end_page;
}

/*
 * Loads the first segment from `page` up to `end_page` that has rows. The pages
 * before it have no object to cache, so the inode notes that they are holes.
 */
static int load_next(struct volume *volume, uint64_t ino, uint64_t page,
		     uint64_t end_page)
{
	struct query query = query_for(ino, page, end_page);
	struct meta_db *db = query_begin(volume, &query);
	struct segment *segment = NULL;
	struct meta_extent row;
	int count = meta_extent_list(db, ino, page, end_page, &row, 1);
	uint64_t next =
		count > 0 ? row.page - row.page % SEGMENT_PAGES : end_page;
	int err = count > 0 ? read_segment(db, ino, next, &segment) : count;

	if (!query_end(volume, &query) || err) {
		free(segment);
		return err ? err : MISSED;
	}
	if (segment)
		add_loaded(volume, ino, next, segment);

	struct inode *inode = cache_find(&volume->cache, CACHED_INODE, ino, 0);
	if (inode)
		inode->holes = (struct range){ page, next_cached(volume, ino,
								 page, next) };
	return MISSED;
}

int segment_skip_empty(struct volume *volume, const struct inode *inode,
		       uint64_t *page, uint64_t end_page)
{
	if (range_contains(inode->holes, *page))
		*page = inode->holes.end;
	if (!inode->row.pages || *page >= end_page) {
		*page = end_page;
		return 0;
	}

	uint64_t ino = inode->row.ino, first = *page - *page % SEGMENT_PAGES;
	uint64_t next =
		next_cached(volume, ino, first, segment_end(end_page - 1));
	return next == first ? 0 : load_next(volume, ino, first, next);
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
	if (range_contains(inode->holes, page))
		inode->holes = (struct range){ 0 };

	bool leaves_dead_page = slot_dirty(old)
					? dirty_abandon(volume, slot_dirty(old))
					: old != SLOT_HOLE;
	/* Freed pages hasten the commit, which would end the deferral. */
	bool is_deferred = slot_dirty(slot) && slot_dirty(slot)->is_deferred;
	if (leaves_dead_page && !is_deferred)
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
