/*
 * Makes sure of disk space before a change is accepted, so that whatever has
 * been acknowledged can be committed and everything can still be deleted.
 * Pages claim preallocated pack space, and budget.h says how much of the
 * reserve the metadata needs.
 */
#ifndef FS_VOLUME_SPACE_H
#define FS_VOLUME_SPACE_H

#include "fs/store/reserve.h"
#include "fs/volume/state.h"

/* The kinds of change, from the first to be refused to the last. */
enum need {
	/* These leave the room to move a pack and to delete. */
	NEED_TO_GROW,  /* refused unless the reserve is whole */
	NEED_TO_ALTER, /* adds no data, but may add rows or a page */
	/* These leave the room to delete. */
	NEED_TO_SHRINK, /* adds no row, and may be a step towards deleting */
	NEED_CREDITED,	/* a write that fallocate(2) has found room for */
	NEED_TO_FREE,	/* reclaim's own work, so it never waits for reclaim */
	/* These may use that room. */
	NEED_TO_DELETE,
	NEED_TO_SWEEP, /* the same, without waiting for reclaim */
};

/*
 * Admits one change of bounded size, which must be made before the lock is next
 * dropped. It may drop the lock itself, so call it before looking anything up.
 */
int space_admit(struct volume *volume, enum need need);

/*
 * The same for a change to one row that can be done without. It fails rather
 * than wait for a commit or make room, and does not count as activity.
 */
int space_admit_at_once(struct volume *volume);

/* Claims pack space, to be given up by packs_unclaim(). May drop the lock. */
int space_claim(struct volume *volume, uint64_t bytes, enum need need);

/*
 * For `bytes` that are written at once, and so need no claim. It calls `write`
 * while the reserve is whole, and again for as long as reclaim makes room.
 */
int space_with_room(struct volume *volume, uint64_t bytes,
		    int (*write)(struct volume *volume, void *arg), void *arg);

/* Holds host space for a range of a file, and credits it. May drop the lock. */
int space_grant_credit(struct volume *volume, uint64_t ino, uint64_t offset,
		       uint64_t size);

/* Brings the reserve to what is needed now, give or take `slack_bytes`. */
int space_adjust_reserve(struct volume *volume, uint64_t slack_bytes);

/* How much of the reserve the move of a pack may take now. */
uint64_t space_room_for_move(const struct volume *volume);

/* Whether so many bytes would come from the kept space. Drops the lock. */
bool space_would_take_kept(struct volume *volume, uint64_t bytes);

/* How much must be freed on the host so that everything can be deleted. */
uint64_t space_lacking_bytes(const struct volume *volume);

/* Logs that amount, at most once a minute. */
void space_log_lack(struct volume *volume);

/* When the last change was admitted, and the last that adds data. */
int64_t space_changed_ns(const struct volume *volume);
int64_t space_written_ns(const struct volume *volume);

void space_note_pack_deleted(struct volume *volume);

/* Call this when a commit has changed what the epochs need of the reserve. */
void space_note_budget(struct volume *volume);

/* The rest need no lock. */

/* The first returns NULL without memory, and the last accepts NULL. */
struct space *space_new(void);
int space_open_reserve(struct volume *volume);
void space_free(struct space *space);

const struct reserve *space_reserve(const struct volume *volume);

/* Lets a pack draw on the part of the reserve that nothing else relies on. */
const struct io_room *space_pack_room(const struct volume *volume);

/* Keeps preallocation and tidying out of the space that is kept for root. */
bool space_can_spare(void *volume, uint64_t bytes);

/* Lets the database draw on all of the reserve, as a struct io_room. */
bool space_release_for_meta(void *volume);

/* Tries to fill the reserve, and tells struct meta_options if it is whole. */
bool space_lets_copy_grow(void *volume);

#endif
