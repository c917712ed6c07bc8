/*
 * Pages that are written and not yet in a pack.
 *
 * A page is normally encoded as soon as a batch is full. But the kernel writes
 * back the pages of a large shared mapping again and again while a program
 * fills it. So a write-back that replaces data is deferred: it stays in memory
 * until the commit, and the next write-back of the page replaces it for free.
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
	bool is_deferred;
};

TAILQ_HEAD(dirty_queue, dirty_page);

/*
 * Allocates all of the pages, or returns -ENOMEM. Their space must be claimed.
 * May drop the lock.
 */
int dirty_allocate(struct volume *volume, struct dirty_page **pages,
		   size_t count);

/* Frees them, passing over NULLs, and gives up their claims. */
void dirty_free(struct volume *volume, struct dirty_page **pages, size_t count);

/* Returns whether a write-back may be deferred when it replaces `old_slot`. */
bool dirty_may_defer(const struct volume *volume, uint64_t old_slot);

/*
 * Reports that a commit with `pages` deferred pages took `ns` to put
 * `pack_bytes` on the disk. That sets how many pages may be deferred next.
 */
void dirty_note_commit(struct volume *volume, size_t pages, uint64_t pack_bytes,
		       int64_t ns);

/* Removes the next page to encode from a queue. Deferred pages come last. */
struct dirty_page *dirty_take(struct epoch *epoch);

/* Puts back a page that could not be stored, to be taken first. */
void dirty_put_back(struct epoch *epoch, struct dirty_page *page);

/*
 * segment_set() calls these when a slot takes a page, and when it gives one up.
 * The second returns true if the page will still reach a pack.
 */
void dirty_submit(struct volume *volume, struct dirty_page *page,
		  uint64_t *slot);
bool dirty_abandon(struct volume *volume, struct dirty_page *page);

/* Frees the pages that are kept for reuse. Drops the lock. */
void dirty_free_spares(struct volume *volume);

/* Frees the queued pages of an epoch that will never commit. */
void dirty_discard(struct volume *volume, struct epoch *epoch);

#endif
