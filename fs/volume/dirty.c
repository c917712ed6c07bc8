#include "fs/volume/dirty.h"

#include <stdlib.h>

#include "fs/volume/commit.h"

static void keep_spare(struct volume *volume, struct dirty_page *page)
{
	TAILQ_INSERT_HEAD(&volume->epochs.spare_pages, page, link);
}

int dirty_allocate(struct volume *volume, struct dirty_page **pages,
		   size_t count)
{
	for (size_t i = 0; i < count; i++) {
		pages[i] = TAILQ_FIRST(&volume->epochs.spare_pages);
		if (pages[i])
			TAILQ_REMOVE(&volume->epochs.spare_pages, pages[i],
				     link);
		else
			pages[i] = aligned_alloc(alignof(struct dirty_page),
						 sizeof(struct dirty_page));
		if (pages[i])
			continue;
		while (i)
			keep_spare(volume, pages[--i]);
		return -ENOMEM;
	}
	return 0;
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

void dirty_submit(struct volume *volume, struct dirty_page *page,
		  uint64_t *slot)
{
	struct epoch *epoch = volume->epochs.open;

	page->slot = slot;
	page->closing_slot = NULL;
	page->queued = true;
	TAILQ_INSERT_TAIL(&epoch->queue, page, link);
	epoch->queued_pages++;
	epoch->unencoded_pages++;
	epoch->written_pages++;
}

static void unqueue(struct volume *volume, struct epoch *epoch,
		    struct dirty_page *page)
{
	TAILQ_REMOVE(&epoch->queue, page, link);
	epoch->queued_pages--;
	epoch->unencoded_pages--;
	epoch->written_pages--;
	dirty_free(volume, &page, 1);
}

void dirty_abandon(struct volume *volume, struct dirty_page *page)
{
	page->slot = NULL;
	if (page->queued && !page->closing_slot)
		unqueue(volume, volume->epochs.open, page);
	else
		commit_count_freed(volume);
}

void dirty_free_spares(struct volume *volume)
{
	for (struct dirty_page *page = TAILQ_FIRST(&volume->epochs.spare_pages),
			       *next;
	     page; page = next) {
		next = TAILQ_NEXT(page, link);
		free(page);
	}
	TAILQ_INIT(&volume->epochs.spare_pages);
}

void dirty_discard(struct volume *volume, struct epoch *epoch)
{
	while (epoch->queued_pages)
		unqueue(volume, epoch, TAILQ_FIRST(&epoch->queue));
}
