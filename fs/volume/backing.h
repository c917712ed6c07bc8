/*
 * The backing holds space on the host for the pages that have credit
 * (credit.h). It is a preallocated file with no name, so it disappears however
 * the process ends. Only a write to credited pages draws on it, and no other
 * growth is admitted while it is short. It is separate from the reserve, which
 * is there for deleting.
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

/* How many bytes it lacks for the credits, and how many it has to spare. */
uint64_t backing_lack(const struct volume *volume);
uint64_t backing_surplus(const struct volume *volume);

/*
 * These call credit_spend() and credit_revoke(), and have the space that is no
 * longer needed returned to the host soon.
 */
void backing_spend(struct volume *volume, uint64_t ino, uint64_t offset,
		   uint64_t size);
void backing_revoke(struct volume *volume, uint64_t ino, uint64_t page,
		    uint64_t end_page);

/* The rest drop the lock. */

/*
 * Grows it to cover the credits. With `for_grant` it also covers the pages that
 * fallocate(2) is waiting for.
 */
int backing_fill(struct volume *volume, bool for_grant);

/* Returns the surplus to the host. */
int backing_trim(struct volume *volume);

/*
 * Calls packs_trim(), unless the backing is short. The packs' preallocated
 * space then makes up for it, and giving that up might return nothing: btrfs
 * frees no part of an extent that is still in use.
 */
int backing_trim_packs(struct volume *volume);

/*
 * Calls packs_claim() for credited pages. On a full disk the backing gives up
 * its own space for them.
 */
int backing_claim(struct volume *volume, uint64_t bytes);

#endif
