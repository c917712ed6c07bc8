/* Runs in memory: finding stored pages, and adding new ones to an epoch. */
#ifndef FS_VOLUME_RUNS_H
#define FS_VOLUME_RUNS_H

#include "fs/volume/state.h"

/* These two may miss. They return -ENOENT for a run or page that has died. */
int run_get(struct volume *volume, uint64_t id, const struct meta_run **out);

/* This one fills in a place for fetch_pages(). */
int run_locate(struct volume *volume, struct page_ref ref,
	       struct page_place *place);

/*
 * Without the lock: reads the plain bytes of the pages in `mask`, end to end.
 */
int run_read_plain(struct volume *volume, const struct meta_run *run,
		   uint32_t mask, uint8_t *plain);

/*
 * Without the lock: writes a run's bytes to pack space that the caller has
 * claimed. The result must go to run_add(), run_add_move() or run_discard().
 */
int run_append(struct volume *volume, const struct meta_run *row,
	       const void *bytes, struct run **out);

/* The same, to a pack for optimized runs and without a claim. */
int run_append_optimized(struct volume *volume, const struct meta_run *row,
			 const void *bytes, struct run **out);

/*
 * Gives a new run its id, and adds it to `epoch`. Its pages live only if slots
 * take them in that epoch (V4).
 */
void run_add(struct volume *volume, struct run *run, struct epoch *epoch);

/*
 * Records in the open epoch that the run with this id has a new place. That
 * takes effect only if the run is still in `from_pack` at the commit.
 */
void run_add_move(struct volume *volume, struct run *run, uint64_t from_pack);

/*
 * Records in the open epoch that a solid run has the shares of `row`. That
 * takes effect only if the run has not moved by the commit.
 */
int run_change_shares(struct volume *volume, const struct meta_run *row);

/* Reads the committed row of the first run after `id` in a pack. Drops the
 * lock. */
int run_next_in_pack(struct volume *volume, uint64_t pack, uint64_t id,
		     struct meta_run *out);

void run_discard(struct volume *volume, struct run *run);

/* Drops a run from the cache, because a commit has changed its row. */
void run_forget(struct volume *volume, uint64_t id);

#endif
