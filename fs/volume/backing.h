/*
 * The host's space behind the pages that have credit (credit.h). It is a
 * preallocated file with no name, so it is gone however the process ends.
 * Only a write to credited pages draws on it, and no other growth is admitted
 * while it is short. It is apart from the reserve, which is there for deleting.
 */
#ifndef FS_VOLUME_BACKING_H
#define FS_VOLUME_BACKING_H

#include "fs/volume/credit.h"
#include "fs/volume/state.h"

/*
 * These three need no lock, because no other thread is running. The first
 * returns NULL without memory, and the last accepts NULL.
 */
struct backing *backing_new(void);
void backing_empty(struct backing *backing);
void backing_free(struct backing *backing);

struct credits *backing_credits(struct volume *volume);

/* Between these two, the space for `pages` more is not taken for a surplus. */
void backing_begin_grant(struct volume *volume, uint64_t pages);
void backing_end_grant(struct volume *volume, uint64_t pages);

/* What it lacks for the credits, and what it holds beyond them. */
uint64_t backing_lack(const struct volume *volume);
uint64_t backing_surplus(const struct volume *volume);

/* As credit_spend() and credit_revoke(). The space soon returns to the host. */
void backing_spend(struct volume *volume, uint64_t ino, uint64_t offset,
		   uint64_t size);
void backing_revoke(struct volume *volume, uint64_t ino, uint64_t page,
		    uint64_t end_page);

/* The rest drop the lock. */

/* Grows it to cover the credits and, `for_grant`, the pages being asked for. */
int backing_fill(struct volume *volume, bool for_grant);

/* Returns the surplus to the host. */
int backing_trim(struct volume *volume);

/*
 * packs_trim(), unless the packs' spare room stands in for what it lacks. That
 * would not come back: btrfs frees no part of an extent that is still in use.
 */
int backing_trim_packs(struct volume *volume);

/*
 * packs_claim() for credited pages: on a full disk it gives up its own space.
 */
int backing_claim(struct volume *volume, uint64_t bytes);

#endif
