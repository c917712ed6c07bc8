/* Runs in memory: finding stored pages, and adding new ones to an epoch. */
#ifndef FS_VOLUME_RUNS_H
#define FS_VOLUME_RUNS_H

#include "fs/volume/state.h"

/* -ENOENT for a run that has died. */
int run_get(struct volume *volume, uint64_t id, const struct meta_run **out);

/* Fills in a place for fetch_pages(). -ENOENT for a page that has died. */
int run_locate(struct volume *volume, struct page_ref ref,
	       struct page_place *place);

/*
 * Without the lock: reads the plain bytes of the pages in `mask`, end to end.
 */
int run_read_plain(struct volume *volume, const struct meta_run *run,
		   uint32_t mask, uint8_t *plain);

/*
 * Without the lock: writes a run's bytes to pack space that the caller has
 * claimed. One of the next three must follow, and takes the result.
 */
int run_append(struct volume *volume, const struct meta_run *row,
	       const void *bytes, struct run **out);

/* Numbers it. Its pages live if slots take them before `epoch` is swapped. */
void run_add(struct volume *volume, struct run *run, struct epoch *epoch);

/* Has the open epoch move the run of its id, if still in `from_pack`, here. */
void run_add_move(struct volume *volume, struct run *run, uint64_t from_pack);

/* Has the open epoch give a solid run the shares of `row`, unless it moves. */
int run_change_shares(struct volume *volume, const struct meta_run *row);

void run_discard(struct volume *volume, struct run *run);

/* For a run whose row a commit has changed. */
void run_forget(struct volume *volume, uint64_t id);

#endif
