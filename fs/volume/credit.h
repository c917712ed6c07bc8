/*
 * A page has credit if fallocate(2) has promised space for it. That lasts until
 * the page is written, punched out or cut off, or the volume is closed. This
 * file records which pages have credit, and backing.h holds the host's space
 * for them.
 */
#ifndef FS_VOLUME_CREDIT_H
#define FS_VOLUME_CREDIT_H

#include <stdbool.h>
#include <stddef.h>

#include "base/ranges.h"

/* Empty when zeroed. The volume's lock guards it. */
struct credits {
	struct tree files;    /* by inode number */
	struct ranges ranges; /* of pages, by inode number */
	uint64_t pages;	      /* of all files */
};

struct credit_summary {
	uint64_t pages;
	uint64_t end_bytes; /* no promise goes beyond this offset */
};

struct credit_summary credit_of_file(struct credits *credits, uint64_t ino);

/* How many of the pages from `page` up to `end_page` have no credit. */
uint64_t credit_lack(struct credits *credits, uint64_t ino, uint64_t page,
		     uint64_t end_page);

/*
 * Narrows the pages from `*page` up to `*end_page` to the first stretch of
 * them that has credit. Returns false if none has.
 */
bool credit_find(struct credits *credits, uint64_t ino, uint64_t *page,
		 uint64_t *end_page);

/* Credits every page that the bytes touch, or returns -ENOMEM. */
int credit_grant(struct credits *credits, uint64_t ino, uint64_t offset,
		 uint64_t size);

/* If there is no memory to split a range, its pages keep their credit. */
void credit_revoke(struct credits *credits, uint64_t ino, uint64_t page,
		   uint64_t end_page);

/*
 * Spends the credit of the pages that a write has touched. With `has_spare`,
 * which says that more space is held than was promised, a page that the write
 * did not finish keeps its credit, so that small sequential writes are covered.
 */
void credit_spend(struct credits *credits, uint64_t ino, uint64_t offset,
		  uint64_t size, bool has_spare);

void credits_clear(struct credits *credits);

#endif
