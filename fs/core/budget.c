#include "fs/core/budget.h"

#include "fs/core/segments.h"

enum {
	/*
	 * A changed object or group of runs has rows in up to four B-trees. A
	 * page of each goes to the WAL, and again to the database, where a host
	 * that copies on write needs new blocks for it.
	 */
	PLACE_BYTES = 4 * 2 * PAGE_BYTES,
	/* Runs with ids this close have their rows side by side. */
	GROUP_RUNS = 8,
	/* Two rows in half-empty pages, in the WAL and in the database. */
	EXTENT_BYTES = 2 * 32 * 2 * 2,
	/* A page's share of the rows of a run that is yet to be made. */
	PAGE_ROWS_BYTES = 128,
	/* New rows, in loose pages and written twice, for a byte in memory. */
	ROW_BYTES_PER_BYTE = 3,
};

static bool follows(uint64_t left, uint64_t slot)
{
	if (!slot_is_stored(left) || !slot_is_stored(slot))
		return slot_dirty(left) && slot_dirty(slot);
	return slot_ref(left).run == slot_ref(slot).run &&
	       slot_ref(left).index + 1 == slot_ref(slot).index;
}

static void count_run(struct epoch *epoch, uint64_t slot, uint64_t *last_group)
{
	uint64_t group = slot_ref(slot).run / GROUP_RUNS + 1;

	if (!slot_is_stored(slot) || group == *last_group)
		return;
	*last_group = group;
	epoch->run_groups++;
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
	count_run(epoch, old, &epoch->last_left_group);
	count_run(epoch, slot, &epoch->last_taken_group);
}

uint64_t budget_metadata_bytes(const struct volume *volume)
{
	const struct epoch *epochs[] = { volume->open, volume->closing };
	uint64_t places = 0, new_rows = 0;

	for (size_t i = 0; i < ARRAY_COUNT(epochs) && epochs[i]; i++) {
		places += epochs[i]->objects + epochs[i]->run_groups;
		new_rows += ROW_BYTES_PER_BYTE * epochs[i]->bytes +
			    EXTENT_BYTES * epochs[i]->new_extents +
			    PAGE_ROWS_BYTES * epochs[i]->unencoded_pages;
	}

	/* A transaction writes each page once, however many rows change. */
	uint64_t all_pages = 2 * (volume->database_bytes + volume->wal_bytes);
	return new_rows + MIN(places * PLACE_BYTES, all_pages) +
	       volume->wal_bytes;
}

/* Where packs cannot be preallocated, the reserve stands for their pages. */
static uint64_t unbacked_page_bytes(const struct volume *volume)
{
	if (!volume->reserve.is_written)
		return 0;

	uint64_t pages = volume->open->unencoded_pages;
	if (volume->closing)
		pages += volume->closing->unencoded_pages;
	return pages * PAGE_BYTES + WRITE_ATOMIC_BYTES;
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
