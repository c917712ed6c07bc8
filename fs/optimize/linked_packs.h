/*
 * Keeps `optimize` away from pages whose packs are linked elsewhere. Their old
 * bytes would stay on the disk, so changing them could only take more of it.
 */
#ifndef FS_OPTIMIZE_LINKED_PACKS_H
#define FS_OPTIMIZE_LINKED_PACKS_H

#include "fs/scan/scan.h"

/* Starts zeroed but for `rewrite`. */
struct linked_pages {
	bool rewrite;		     /* skip none, as the user has asked */
	struct bitset asked, linked; /* packs */
	int64_t asked_ns;	     /* when those were last empty */
	struct bitset skipped;
	uint64_t skipped_pages, skipped_bytes;
};

/* Returns 1 if the page is to be left alone. Each such page is counted once. */
int linked_skip(struct linked_pages *pages, struct volume *volume,
		struct meta_db *db, const struct mapped_page *page);

void linked_release(struct linked_pages *pages);

#endif
