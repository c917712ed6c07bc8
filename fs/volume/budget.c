#include "fs/volume/budget.h"

#include "fs/volume/commit.h"
#include "fs/volume/segments.h"

enum {
	/*
	 * A changed leaf of a B-tree goes to the WAL, and again to the
	 * database, where a host that copies on write needs a new block for it.
	 */
	LEAF_BYTES = 2 * PAGE_BYTES,
	/*
	 * An object has rows in one or two trees, which may have to rebalance.
	 */
	OBJECT_LEAVES = 4,
	/* Runs with close ids share leaves, in their table and in its index. */
	GROUP_RUNS = 8,
	GROUP_LEAVES = 3,
	/*
	 * An extent has two rows of 32 bytes. Their pages may be half empty,
	 * and are written to both the WAL and the database.
	 */
	EXTENT_BYTES = 2 * 32 * 2 * 2,
	/* This is a dirty page's share of the rows that its run will have. */
	PAGE_ROWS_BYTES = 128,
	/*
	 * New rows take this much for each byte that they take in memory, since
	 * they lie in partly empty pages and are written twice.
	 */
	ROW_BYTES_PER_BYTE = 3,
};

static bool follows(uint64_t left, uint64_t slot)
{
	if (!slot_is_stored(left) || !slot_is_stored(slot))
		return slot_dirty(left) && slot_dirty(slot);
	return slot_ref(left).run == slot_ref(slot).run &&
	       slot_ref(left).index + 1 == slot_ref(slot).index;
}

/*
 * Counts the B-tree leaves that change when a slot takes or loses the value
 * `slot`. `last` is the corresponding value for the previous slot that changed.
 * A slot that continues the same extent costs nothing. Any other costs a leaf
 * of the index, since each extent of a shared run may lie in a different one.
 */
static unsigned count_leaves(uint64_t slot, uint64_t last, bool is_next_slot)
{
	if (!slot_is_stored(slot) || (is_next_slot && follows(last, slot)))
		return 0;

	bool is_in_last_group =
		slot_is_stored(last) && slot_ref(last).run / GROUP_RUNS ==
						slot_ref(slot).run / GROUP_RUNS;
	return 1 + (is_in_last_group ? 0 : GROUP_LEAVES);
}

void budget_count_slot(struct epoch *epoch, const struct segment *segment,
		       size_t at, uint64_t slot)
{
	uint64_t left = at ? segment->slots[at - 1] : SLOT_HOLE;
	uint64_t old = segment->slots[at];
	uint64_t right =
		at + 1 < SEGMENT_PAGES ? segment->slots[at + 1] : SLOT_HOLE;
	bool starts_extent = slot != SLOT_HOLE && !follows(left, slot);
	bool splits_extent = follows(left, old) && follows(old, right);

	epoch->new_extents += starts_extent + splits_extent;

	uintptr_t address = (uintptr_t)&segment->slots[at];
	bool is_next = at && address == epoch->last_address + sizeof(slot);

	epoch->leaves += count_leaves(old, epoch->last_old_slot, is_next) +
			 count_leaves(slot, epoch->last_new_slot, is_next);
	epoch->last_address = address;
	epoch->last_old_slot = old;
	epoch->last_new_slot = slot;
}

uint64_t budget_metadata_bytes(const struct volume *volume)
{
	const struct epoch *epochs[] = { volume->epochs.open,
					 volume->epochs.closing };
	uint64_t leaves = 0, new_rows = 0;

	for (size_t i = 0; i < ARRAY_COUNT(epochs) && epochs[i]; i++) {
		leaves +=
			OBJECT_LEAVES * epochs[i]->objects + epochs[i]->leaves;
		new_rows += ROW_BYTES_PER_BYTE * epochs[i]->bytes +
			    EXTENT_BYTES * epochs[i]->new_extents +
			    PAGE_ROWS_BYTES * epochs[i]->unencoded_pages;
	}

	/* A transaction writes each page once, however many rows change. */
	uint64_t all_pages = 2 * (commit_last(volume)->database_bytes +
				  commit_last(volume)->wal_bytes);
	return new_rows + MIN(leaves * LEAF_BYTES, all_pages) +
	       commit_last(volume)->wal_bytes;
}

/*
 * On a host that cannot preallocate packs, the reserve also holds the space for
 * dirty pages.
 */
static uint64_t unbacked_page_bytes(const struct volume *volume)
{
	if (!space_reserve(volume)->is_written)
		return 0;
	return epochs_unencoded_pages(&volume->epochs) * PAGE_BYTES +
	       WRITE_ATOMIC_BYTES;
}

uint64_t budget_needed_bytes(const struct volume *volume, enum need need)
{
	uint64_t waiting =
		budget_metadata_bytes(volume) + unbacked_page_bytes(volume);

	if (need == NEED_TO_GROW)
		return MAX(BUDGET_MOVE_BYTES + MIB + waiting,
			   (uint64_t)RESERVE_BYTES);
	if (need == NEED_TO_ALTER)
		return BUDGET_MOVE_BYTES + waiting;
	return BUDGET_DELETE_BYTES + waiting;
}
