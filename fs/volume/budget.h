/*
 * How much of the reserve must be there before a change is admitted: a floor
 * that depends on the kind of change, and the most that committing everything
 * admitted so far can take. docs/design.md, "A full disk", has the reasons.
 */
#ifndef FS_VOLUME_BUDGET_H
#define FS_VOLUME_BUDGET_H

#include "fs/volume/space.h"

/* This is enough for the commit and checkpoint of any one step of deleting. */
#define BUDGET_DELETE_BYTES (4 * MIB)

/* This adds the move of one pack, and the packs' headroom. */
#define BUDGET_MOVE_BYTES (BUDGET_DELETE_BYTES + PACK_BYTES + MIB)

/* One step of deleting ends after this many segments, or leaves of B-trees. */
enum { BUDGET_STEP_SEGMENTS = 16, BUDGET_STEP_LEAVES = 128 };

/* Counts the rows that change when a segment's slot `at` becomes `slot`. */
void budget_count_slot(struct epoch *epoch, const struct segment *segment,
		       size_t at, uint64_t slot);

/* The most that the pending changes can take in the WAL and the database. */
uint64_t budget_metadata_bytes(const struct volume *volume);

/* The least reserve with which a change of this kind is admitted now. */
uint64_t budget_needed_bytes(const struct volume *volume, enum need need);

#endif
