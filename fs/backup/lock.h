/*
 * Locks on DEST. Backups share it, and a prune has it alone. A command writes
 * a lock of its own and then lists the others, so of two that start together at
 * least one sees the other. That needs no conditional writes.
 *
 * Invariants:
 *   L1  A lock's object is written once. Renewing it writes another object, so
 *       a lock that was broken never comes back.
 *   L2  Anyone may break a lock that seems abandoned. Its holder may only have
 *       been asleep, so it confirms the lock around each step that needs it.
 *
 * Format: docs/format.md, "Locks".
 */
#ifndef FS_BACKUP_LOCK_H
#define FS_BACKUP_LOCK_H

#include "fs/backup/dest.h"

struct dest_lock;

enum lock_purpose {
	LOCK_TO_ADD,   /* shared, where DEST can refuse a name that is taken */
	LOCK_TO_REMOVE /* exclusive */
};

/* Returns -EBUSY if another command is in the way. */
int dest_lock_take(const struct dest *dest, enum lock_purpose purpose,
		   struct dest_lock **out);

/* Accepts NULL. */
void dest_lock_release(struct dest_lock *lock);

/* Asks DEST whether the lock is still there. Returns -ENOLCK if it is not. */
int dest_lock_confirm(struct dest_lock *lock, const struct dest *dest);

/*
 * The same, but it asks only if it has not just done so. Any thread may call.
 */
int dest_lock_confirm_lately(struct dest_lock *lock, const struct dest *dest);

/* A name that no other lock has had. */
const char *dest_lock_id(const struct dest_lock *lock);

/* When the lock was taken, by DEST's clock. */
int64_t dest_lock_time_s(const struct dest_lock *lock);

/* Whether taking it broke the lock of a prune that had been killed. */
bool dest_lock_followed_prune(const struct dest_lock *lock);

/* Stops renewing the lock, so that this process has no put under way. */
void dest_lock_stop_renewing(struct dest_lock *lock);

#endif
