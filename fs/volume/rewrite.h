/*
 * Replaces stored pages of files by others with the same bytes, so that no
 * program sees a change. The caller guarantees that the bytes are the same.
 *
 * Invariants:
 *   W1  A slot changes only if it still holds the page that the caller read.
 *   W2  A page is newly mapped only if its run is in the open epoch or another
 *       slot still maps it, so that no commit can have freed it.
 *
 * Threads: any number. Changes are durable after the next commit.
 * Errors:  a call that fails may have made some of its swaps.
 */
#ifndef FS_VOLUME_REWRITE_H
#define FS_VOLUME_REWRITE_H

#include "fs/volume/volume.h"

struct page_slot {
	uint64_t ino, page;
};

struct page_swap {
	struct page_slot slot;
	struct page_ref from, to;
	struct page_slot witness; /* holds `to` */
	bool done;		  /* out */
};

/*
 * Stores a new run in a pack for optimized runs. `row` has the kind, effort
 * and page table. It makes a swap for each of its pages, in order, and fills in
 * their `to`, and their own slot as `witness`.
 */
int rewrite_add_run(struct volume *volume, const struct meta_run *row,
		    const uint8_t *bytes, struct page_swap *swaps);

/*
 * Returns the space that is preallocated for new runs. The host counts it as
 * used, but it is given back if a write needs it.
 */
uint64_t rewrite_spare_bytes(struct volume *volume);

/* Makes each swap whose witness still holds its page. */
int rewrite_share(struct volume *volume, struct page_swap *swaps, size_t count);

/* Encodes pages as a write to this volume would. */
void rewrite_encode(struct volume *volume, struct encode_page *pages,
		    size_t count, uint8_t *out);

#endif
