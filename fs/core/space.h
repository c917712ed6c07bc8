/*
 * Makes sure of disk space before a change is accepted, so that whatever has
 * been acknowledged can be committed. Pages claim preallocated pack space, and
 * the reserve grows with the metadata that is waiting.
 */
#ifndef FS_CORE_SPACE_H
#define FS_CORE_SPACE_H

#include "fs/core/core.h"

enum need {
	NEED_TO_GROW,  /* refused unless the reserve is full */
	NEED_TO_FREE,  /* may eat into the reserve, since it leads to space */
	NEED_CREDITED, /* a write to pages that fallocate(2) has found room for
			*/
};

/*
 * Call before looking anything up: it may drop the lock. A bounded change is
 * admitted until the lock is next dropped.
 */
int space_admit(struct volume *volume, enum need need);

/* Claims pack space, to be given up by packs_unclaim(). May drop the lock. */
int space_claim(struct volume *volume, uint64_t bytes, enum need need);

/* Holds host space for a range of a file, and credits it. May drop the lock. */
int space_grant_credit(struct volume *volume, uint64_t ino, uint64_t offset,
		       uint64_t size);

/* Brings the reserve to what is needed now, give or take `slack_bytes`. */
int space_adjust_reserve(struct volume *volume, uint64_t slack_bytes);

/* For struct io_room, with a volume. Neither needs the lock. */
bool space_release_for_meta(void *volume);
bool space_release_for_packs(void *volume);

#endif
