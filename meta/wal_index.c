#include "meta/wal_index.h"

#include <stdlib.h>

/*
 * The layout is from SQLite's "WAL-mode file format". Each region starts with
 * the page numbers of its frames. In the first region a header takes the place
 * of the first HEADER_WORDS of those, and it holds the frame count, mxFrame.
 */
enum { FRAME_COUNT_WORD = 4, HEADER_WORDS = 34, REGION_FRAMES = 4096 };

enum { CHECKPOINT_SLOT = 1 };

void wal_index_init(struct wal_index *index)
{
	*index = (struct wal_index){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void wal_index_destroy(struct wal_index *index)
{
	for (int i = 0; i < index->region_count; i++)
		free(index->regions[i]);
	free(index->regions);
	free(index->crcs);
}

static int add_region(struct wal_index *index, int size)
{
	void **regions = reallocarray(index->regions, index->region_count + 1,
				      sizeof(*regions));

	if (!regions)
		return SQLITE_NOMEM;
	index->regions = regions;
	regions[index->region_count] = calloc(1, size);
	if (!regions[index->region_count])
		return SQLITE_NOMEM;
	index->region_count++;
	return SQLITE_OK;
}

int wal_index_map(struct wal_index *index, int region, int size, bool extend,
		  void volatile **out)
{
	int code = SQLITE_OK;

	pthread_mutex_lock(&index->lock);
	while (extend && code == SQLITE_OK && index->region_count <= region)
		code = add_region(index, size);
	*out = region < index->region_count ? index->regions[region] : NULL;
	pthread_mutex_unlock(&index->lock);
	return code;
}

static bool is_checkpointer(const struct wal_locks *held)
{
	return held->exclusive >> CHECKPOINT_SLOT & 1;
}

static void release(struct wal_index *index, struct wal_locks *held, int slot)
{
	if (held->exclusive >> slot & 1)
		index->holders[slot] = 0;
	else if (held->shared >> slot & 1)
		index->holders[slot]--;
	if (slot == CHECKPOINT_SLOT && is_checkpointer(held))
		index->awaited = 0;
	held->exclusive &= ~(1U << slot);
	held->shared &= ~(1U << slot);
}

/* SQLite never asks for a lock that it holds, in either mode. */
static int acquire(struct wal_index *index, struct wal_locks *held, int first,
		   int count, bool exclusive)
{
	for (int slot = first; slot < first + count; slot++)
		if (exclusive ? index->holders[slot] : index->holders[slot] < 0)
			return SQLITE_BUSY;
	for (int slot = first; slot < first + count; slot++) {
		index->holders[slot] += exclusive ? -1 : 1;
		*(exclusive ? &held->exclusive : &held->shared) |= 1U << slot;
	}
	return SQLITE_OK;
}

/*
 * A checkpoint that finds an old snapshot in a reader's slot waits until it can
 * lock that slot, and does not look at the snapshot again. A new reader that
 * locks the slot first puts the newest snapshot there, and all later readers
 * join it. If their queries overlap, the checkpoint would starve. So no one
 * else may lock the slot exclusively meanwhile, and readers take another.
 */
static int acquire_exclusive(struct wal_index *index, struct wal_locks *held,
			     int first, int count)
{
	unsigned slots = ((1U << count) - 1) << first;

	if (!is_checkpointer(held))
		return slots & index->awaited
			       ? SQLITE_BUSY
			       : acquire(index, held, first, count, true);

	int code = acquire(index, held, first, count, true);
	index->awaited = code == SQLITE_BUSY && count == 1 ? slots : 0;
	return code;
}

int wal_index_lock(struct wal_index *index, struct wal_locks *held, int first,
		   int count, int flags)
{
	int code = SQLITE_OK;

	pthread_mutex_lock(&index->lock);
	if (flags & SQLITE_SHM_UNLOCK)
		for (int slot = first; slot < first + count; slot++)
			release(index, held, slot);
	else if (flags & SQLITE_SHM_EXCLUSIVE)
		code = acquire_exclusive(index, held, first, count);
	else
		code = acquire(index, held, first, count, false);
	pthread_mutex_unlock(&index->lock);
	return code;
}

uint32_t wal_index_frames(struct wal_index *index)
{
	pthread_mutex_lock(&index->lock);
	const uint32_t *header = index->region_count ? index->regions[0] : NULL;
	uint32_t frames = header ? header[FRAME_COUNT_WORD] : 0;
	pthread_mutex_unlock(&index->lock);
	return frames;
}

bool wal_index_has_page(struct wal_index *index, uint32_t number)
{
	uint64_t end = (uint64_t)HEADER_WORDS + wal_index_frames(index);
	bool found = false;

	pthread_mutex_lock(&index->lock);
	for (uint64_t at = HEADER_WORDS; !found && at < end; at++) {
		const uint32_t *numbers = index->regions[at / REGION_FRAMES];

		found = numbers[at % REGION_FRAMES] == number;
	}
	pthread_mutex_unlock(&index->lock);
	return found;
}

int wal_index_set_crc(struct wal_index *index, size_t frame, uint32_t crc)
{
	int code = SQLITE_OK;

	pthread_mutex_lock(&index->lock);
	if (frame >= index->crc_capacity) {
		size_t capacity = 2 * frame + 1024;
		uint32_t *crcs =
			reallocarray(index->crcs, capacity, sizeof(*crcs));

		if (crcs) {
			index->crcs = crcs;
			index->crc_capacity = capacity;
		}
	}
	if (frame < index->crc_capacity)
		index->crcs[frame] = crc;
	else
		code = SQLITE_NOMEM;
	pthread_mutex_unlock(&index->lock);
	return code;
}

bool wal_index_crc_matches(struct wal_index *index, size_t frame, uint32_t crc)
{
	pthread_mutex_lock(&index->lock);
	bool matches = frame < index->crc_capacity && index->crcs[frame] == crc;
	pthread_mutex_unlock(&index->lock);
	return matches;
}
