/*
 * The packs that are being written. A pack is an append-only file of runs,
 * and knows nothing of them: meta/ records where each lies.
 *
 * Invariants:
 *   P1  A 4 KiB block that holds synced bytes is never written again, nor cut
 *       in two. So a power cut, even one that leaves garbage in the sector
 *       being written, can damage only unsynced bytes.
 *   P2  A row that points at a run commits only after a packs_sync() that
 *       began after the run was appended.
 *   P3  Claimed bytes are preallocated, so appending them finds space.
 *   P4  A pack is active until it is sealed, cut to size, synced, and all its
 *       runs are committed. After that it never changes, and may be deleted.
 *
 * Threads: any may call, but only the thread that is committing may call
 * packs_sync(), packs_check_names(), packs_retire(), packs_seal() and
 * packs_trim().
 */
#ifndef FS_STORE_PACKS_H
#define FS_STORE_PACKS_H

#include "base/io.h"
#include "base/quota.h"
#include "meta/rows.h"

struct packs;

struct pack_name {
	char text[24];
};

struct pack_name pack_name(uint64_t id);

/* New packs get ids from `next_id` on. `dir_fd` is borrowed. */
int packs_open(int dir_fd, uint64_t next_id, struct packs **out);

struct pack_bounds {
	struct quota *quota; /* borrowed */
	/* Whether `bytes` may be preallocated before they are needed. */
	bool (*can_spare)(void *arg, uint64_t bytes);
	void *arg;
};

/* Call this before any pack is made. Without it, only the host sets bounds. */
void packs_set_bounds(struct packs *packs, const struct pack_bounds *bounds);

/* Does not sync. Accepts NULL. */
void packs_close(struct packs *packs);

/*
 * Recovers from a crash. It truncates each pack from `open_id` on to its
 * committed blocks, removes those with no row, and raises `*next_id` past them.
 */
int packs_recover(int dir_fd, struct meta_db *db, uint64_t open_id,
		  uint64_t *next_id);

/*
 * Claims `bytes` of the space that is already preallocated, and returns whether
 * there was enough. It never waits.
 * Here and below, each amount is rounded up to a multiple of 4096.
 */
bool packs_try_claim(struct packs *packs, uint64_t bytes);

/* Claims `bytes`, and preallocates more if need be. `room` may be NULL. */
int packs_claim(struct packs *packs, uint64_t bytes,
		const struct io_room *room);
void packs_unclaim(struct packs *packs, uint64_t bytes);

/*
 * Appends a run's bytes, which the caller holds a claim for, and sets its
 * pack and offset. On success, packs_release() must follow.
 */
int packs_append(struct packs *packs, struct meta_run *run, const void *bytes,
		 const struct io_room *room);

/*
 * The same for a run that the optimizer made. Those go to packs of their own,
 * since fresh pages soon die, and would have reclaim copy their neighbours. It
 * needs no claim, never draws on the reserve, and may fail for lack of space.
 */
int packs_append_optimized(struct packs *packs, struct meta_run *run,
			   const void *bytes);

/* Returns the space that is preallocated for such runs, and not yet used. */
uint64_t packs_optimized_room(struct packs *packs);

/* Says which epoch will commit an appended run, if any does. */
void packs_release(struct packs *packs, uint64_t id, uint64_t epoch);

/* Makes all appended runs durable. The next run starts in a new block. */
int packs_sync(struct packs *packs);

/* Logs and returns -ESTALE if a synced pack was replaced or deleted. */
int packs_check_names(struct packs *packs);

/*
 * Writes to the open transaction the lengths of the packs as of the last sync,
 * and updates the counters of the open pack and the next one.
 */
int packs_record(struct packs *packs, struct meta_db *db,
		 struct meta_counters *counters);

/* Closes the packs that are finished, now that `epoch` has committed. */
void packs_retire(struct packs *packs, uint64_t epoch);

bool packs_is_active(struct packs *packs, uint64_t id);

/* Whether a run lies in the synced part of an active pack, as P2 requires. */
bool packs_has_synced(struct packs *packs, const struct meta_run *run);

/* Seals every pack that holds bytes, so that nothing more is appended to it. */
int packs_seal(struct packs *packs, const struct io_room *room);

/* Returns preallocated space to the host, unless a claim counts on it. */
int packs_trim(struct packs *packs);

/* Returns the space that is preallocated and not yet in a pack's row. */
uint64_t packs_spare_bytes(struct packs *packs);

#endif
