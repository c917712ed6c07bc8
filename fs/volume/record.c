#include "fs/volume/record.h"

#include <assert.h>
#include <stdlib.h>

#include "fs/volume/entries.h"
#include "fs/volume/segments.h"

static void await_dirty_pages(struct segment *copy)
{
	for (size_t i = 0; i < SEGMENT_PAGES; i++)
		if (slot_dirty(copy->slots[i]))
			slot_dirty(copy->slots[i])->closing_slot =
				&copy->slots[i];
}

int record_freeze(struct epoch *epoch)
{
	struct cached *object;

	TAILQ_FOREACH (object, &epoch->changed, link) {
		struct cached *copy = cached_copy(object);

		if (!copy) {
			cached_list_free(&epoch->copies);
			return -ENOMEM;
		}
		TAILQ_INSERT_TAIL(&epoch->copies, copy, link);
	}
	TAILQ_FOREACH (object, &epoch->copies, link)
		if (object->kind == CACHED_SEGMENT)
			await_dirty_pages((struct segment *)object);
	return 0;
}

static int touch(struct touched_runs *touched, uint64_t id)
{
	if (id == RUN_LOST ||
	    (touched->count && touched->ids[touched->count - 1] == id))
		return 0;
	if (touched->count == touched->capacity) {
		size_t capacity = 2 * touched->capacity + 64;
		uint64_t *ids =
			reallocarray(touched->ids, capacity, sizeof(*ids));

		if (!ids)
			return -ENOMEM;
		touched->ids = ids;
		touched->capacity = capacity;
	}
	touched->ids[touched->count++] = id;
	return 0;
}

static bool continues(const struct meta_extent *extent, uint64_t page,
		      struct page_ref ref)
{
	return extent->page + extent->count == page && extent->run == ref.run &&
	       (ref.run == RUN_LOST ||
		extent->index + extent->count == ref.index);
}

static int list_extents(const struct segment *segment, struct meta_extent *out)
{
	const struct tree_node *key = &segment->cached.node;
	int count = 0;

	for (unsigned i = 0; i < SEGMENT_PAGES; i++) {
		struct page_ref ref = slot_ref(segment->slots[i]);

		if (segment->slots[i] == SLOT_HOLE)
			continue;
		assert(slot_is_stored(segment->slots[i]));
		if (count && continues(&out[count - 1], key->minor + i, ref))
			out[count - 1].count++;
		else
			out[count++] =
				(struct meta_extent){ .ino = key->major,
						      .page = key->minor + i,
						      .count = 1,
						      .run = ref.run,
						      .index = ref.index };
	}
	return count;
}

/* Either extent may be NULL. If neither is, they start at the same page. */
static int replace_extent(struct meta_db *db, const struct meta_extent *old,
			  const struct meta_extent *next,
			  struct touched_runs *touched)
{
	if (old && next && old->count == next->count && old->run == next->run &&
	    old->index == next->index)
		return 0;

	int err = old ? touch(touched, old->run) : 0;
	if (!err && next)
		err = touch(touched, next->run);
	if (!err && next)
		err = meta_extent_put(db, next);
	else if (!err && old)
		err = meta_extent_delete(db, old->ino, old->page);
	return err;
}

static int write_segment(struct meta_db *db, const struct segment *segment,
			 struct touched_runs *touched)
{
	const struct tree_node *key = &segment->cached.node;
	struct meta_extent old[SEGMENT_PAGES], next[SEGMENT_PAGES];
	int next_count = list_extents(segment, next);
	int old_count = meta_extent_list(db, key->major, key->minor,
					 key->minor + SEGMENT_PAGES, old,
					 SEGMENT_PAGES);
	int err = MIN(old_count, 0);

	for (int i = 0, j = 0; !err && (i < old_count || j < next_count);) {
		uint64_t old_page = i < old_count ? old[i].page : UINT64_MAX;
		uint64_t next_page = j < next_count ? next[j].page : UINT64_MAX;

		err = replace_extent(db, old_page <= next_page ? &old[i++] : 0,
				     next_page <= old_page ? &next[j++] : 0,
				     touched);
	}
	return err;
}

static int write_object(struct meta_db *db, const struct cached *object,
			struct touched_runs *touched)
{
	struct meta_dirent row;

	if (object->kind == CACHED_SEGMENT)
		return write_segment(db, (const struct segment *)object,
				     touched);
	if (object->kind == CACHED_INODE) {
		const struct inode *inode = (const struct inode *)object;

		return inode->removed ? meta_inode_delete(db, inode->row.ino)
				      : meta_inode_put(db, &inode->row);
	}
	entry_to_row((const struct entry *)object, &row);
	return row.ino ? meta_dirent_put(db, &row)
		       : meta_dirent_delete(db, row.parent, row.name);
}

static int compare_ids(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static int settle_runs(struct meta_db *db, struct touched_runs *touched)
{
	size_t distinct = 0;
	int err = 0;

	if (touched->count)
		qsort(touched->ids, touched->count, sizeof(*touched->ids),
		      compare_ids);
	for (size_t i = 0; !err && i < touched->count; i++) {
		if (distinct && touched->ids[distinct - 1] == touched->ids[i])
			continue;
		touched->ids[distinct++] = touched->ids[i];
		err = meta_run_settle(db, touched->ids[i]);
	}
	touched->count = distinct;
	return err;
}

static int write_move(struct meta_db *db, const struct run *move,
		      struct touched_runs *touched)
{
	struct meta_run old, next = move->row;
	int err = meta_run_get(db, next.id, &old);

	if (err)
		return err == -ENOENT ? 0 : err;
	/*
	 * The move is dropped if the run has left that pack. By V4, no page
	 * that the move left out can be live again. That is checked all the
	 * same, because the rows come from disk and the page would be lost for
	 * ever.
	 */
	if (old.pack != move->from_pack || old.live & ~next.live)
		return 0;
	next.effort = MAX(next.effort, old.effort);
	err = touch(touched, next.id);
	return err ? err : meta_run_put(db, &old, &next);
}

int record_write(struct meta_db *db, const struct epoch *epoch,
		 struct touched_runs *touched)
{
	const struct cached *at;
	int err = 0;

	if (epoch->changes_policy)
		policy_record_change(db, &epoch->stored_policy);
	for (at = TAILQ_FIRST(&epoch->copies); at && !err;
	     at = TAILQ_NEXT(at, link))
		err = write_object(db, at, touched);
	if (!err)
		err = settle_runs(db, touched);
	for (at = TAILQ_FIRST(&epoch->runs); at && !err;
	     at = TAILQ_NEXT(at, link))
		err = meta_run_put(db, NULL, &((const struct run *)at)->row);
	for (at = TAILQ_FIRST(&epoch->moves); at && !err;
	     at = TAILQ_NEXT(at, link))
		err = write_move(db, (const struct run *)at, touched);
	return err;
}
