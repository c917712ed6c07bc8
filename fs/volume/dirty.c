#include "fs/volume/dirty.h"

#include <stdlib.h>

#include "fs/volume/segments.h"

/*
 * A change must be durable within five seconds, and its commit starts within
 * two. So no more is deferred than the disk has been seen to write in this
 * time, in case the pages do not compress at all.
 */
#define DEFERRED_WRITE_NS (2 * SECOND_NS)

enum {
	DEFERRED_PAGES_MIN = 16 * MIB / PAGE_BYTES,
	DEFERRED_PAGES_MAX = 128 * MIB / PAGE_BYTES,
};

static void keep_spare(struct volume *volume, struct dirty_page *page)
{
	TAILQ_INSERT_HEAD(&volume->epochs.spare_pages, page, link);
}

/* The first touch of new memory is slow, so the lock is dropped for it. */
static size_t allocate_new(struct volume *volume, struct dirty_page **pages,
			   size_t count)
{
	size_t done = 0;

	volume_leave(volume, 0);
	while (done < count &&
	       (pages[done] = aligned_alloc(alignof(struct dirty_page),
					    sizeof(struct dirty_page))))
		done++;
	volume_enter(volume);
	return done;
}

int dirty_allocate(struct volume *volume, struct dirty_page **pages,
		   size_t count)
{
	struct dirty_queue *spares = &volume->epochs.spare_pages;
	size_t done = 0;

	for (; done < count && (pages[done] = TAILQ_FIRST(spares)); done++)
		TAILQ_REMOVE(spares, pages[done], link);
	if (done < count)
		done += allocate_new(volume, pages + done, count - done);
	if (done == count)
		return 0;
	while (done)
		keep_spare(volume, pages[--done]);
	return -ENOMEM;
}

void dirty_free(struct volume *volume, struct dirty_page **pages, size_t count)
{
	uint64_t claimed = 0;

	for (size_t i = 0; i < count; i++) {
		if (!pages[i])
			continue;
		keep_spare(volume, pages[i]);
		claimed += PAGE_BYTES;
	}
	if (claimed)
		packs_unclaim(volume->packs, claimed);
}

static size_t deferred_limit(const struct volume *volume)
{
	return MAX(volume->epochs.deferred_pages_max,
		   (size_t)DEFERRED_PAGES_MIN);
}

bool dirty_may_defer(const struct volume *volume, uint64_t old_slot)
{
	const struct dirty_page *old = slot_dirty(old_slot);
	bool replaces_deferred =
		old && old->is_deferred && old->queued && !old->closing_slot;
	bool has_room =
		epochs_deferred_pages(&volume->epochs) < deferred_limit(volume);

	return replaces_deferred || (old_slot != SLOT_HOLE && has_room);
}

void dirty_note_commit(struct volume *volume, size_t pages, uint64_t pack_bytes,
		       int64_t ns)
{
	/* The time of a small commit says little about the disk's speed. */
	if (pages < DEFERRED_PAGES_MIN / 4)
		return;

	uint64_t safe_pages =
		pack_bytes / PAGE_BYTES * DEFERRED_WRITE_NS / MAX(ns, 1);
	volume->epochs.deferred_pages_max =
		MIN(safe_pages, (uint64_t)DEFERRED_PAGES_MAX);
}

static struct dirty_queue *queue_of(struct epoch *epoch,
				    const struct dirty_page *page)
{
	return page->is_deferred ? &epoch->deferred_queue : &epoch->queue;
}

static void take_out(struct epoch *epoch, struct dirty_page *page)
{
	TAILQ_REMOVE(queue_of(epoch, page), page, link);
	page->queued = false;
	epoch->queued_pages--;
	epoch->deferred_pages -= page->is_deferred;
}

struct dirty_page *dirty_take(struct epoch *epoch)
{
	struct dirty_page *page =
		TAILQ_FIRST(&epoch->queue)
			?: TAILQ_FIRST(&epoch->deferred_queue);

	take_out(epoch, page);
	return page;
}

void dirty_put_back(struct epoch *epoch, struct dirty_page *page)
{
	page->queued = true;
	page->is_deferred = false;
	TAILQ_INSERT_HEAD(&epoch->queue, page, link);
	epoch->queued_pages++;
}

void dirty_submit(struct volume *volume, struct dirty_page *page,
		  uint64_t *slot)
{
	struct epoch *epoch = volume->epochs.open;

	page->slot = slot;
	page->closing_slot = NULL;
	page->queued = true;
	TAILQ_INSERT_TAIL(queue_of(epoch, page), page, link);
	epoch->queued_pages++;
	epoch->deferred_pages += page->is_deferred;
	epoch->unencoded_pages++;
	epoch->written_pages++;
}

static void drop(struct volume *volume, struct epoch *epoch,
		 struct dirty_page *page)
{
	epoch->unencoded_pages--;
	epoch->written_pages--;
	dirty_free(volume, &page, 1);
}

bool dirty_abandon(struct volume *volume, struct dirty_page *page)
{
	page->slot = NULL;
	if (!page->queued || page->closing_slot)
		return true;
	take_out(volume->epochs.open, page);
	drop(volume, volume->epochs.open, page);
	return false;
}

void dirty_free_spares(struct volume *volume)
{
	struct dirty_page *page = TAILQ_FIRST(&volume->epochs.spare_pages);

	TAILQ_INIT(&volume->epochs.spare_pages);
	volume_leave(volume, 0);
	for (struct dirty_page *next; page; page = next) {
		next = TAILQ_NEXT(page, link);
		free(page);
	}
	volume_enter(volume);
}

void dirty_discard(struct volume *volume, struct epoch *epoch)
{
	while (epoch->queued_pages)
		drop(volume, epoch, dirty_take(epoch));
}
