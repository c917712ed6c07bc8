/*
 * Pages that are written and not yet in a pack.
 *
 * Invariants:
 *   D1  A submitted page never changes. A write makes a new one.
 *   D2  Each has PAGE_BYTES of pack space claimed for it.
 *   D3  It belongs to the epoch that it was submitted in, as its run will.
 */
#ifndef FS_VOLUME_DIRTY_H
#define FS_VOLUME_DIRTY_H

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

#include "base/format.h"

struct epoch;
struct volume;

/* How a page is to be encoded, by its file's policy when it was written. */
struct dirty_encoding {
	uint8_t solid_level; /* 0 if it is not to join a solid run */
	uint8_t codecs;	     /* an enum codec_set, for when it is on its own */
};

struct dirty_page {
	alignas(64) uint8_t plain[PAGE_BYTES];
	TAILQ_ENTRY(dirty_page) link;
	uint64_t ino, page;
	uint64_t *slot;		/* NULL once that holds something else */
	uint64_t *closing_slot; /* in the closing epoch's copy of the segment */
	struct page_info info;	/* crc and plain_bytes */
	struct dirty_encoding encoding;
	bool queued;
};

TAILQ_HEAD(dirty_queue, dirty_page);

/*
 * Allocates all of the pages, or returns -ENOMEM. Their space must be claimed.
 */
int dirty_allocate(struct volume *volume, struct dirty_page **pages,
		   size_t count);

/* Frees them, passing over NULLs, and gives up their claims. */
void dirty_free(struct volume *volume, struct dirty_page **pages, size_t count);

/* segment_set() calls these when a slot takes a page, and gives it up. */
void dirty_submit(struct volume *volume, struct dirty_page *page,
		  uint64_t *slot);
void dirty_abandon(struct volume *volume, struct dirty_page *page);

/* Frees the pages that are kept for reuse. */
void dirty_free_spares(struct volume *volume);

/* Frees the queued pages of an epoch that will never commit. */
void dirty_discard(struct volume *volume, struct epoch *epoch);

#endif
