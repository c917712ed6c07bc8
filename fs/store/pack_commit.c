/* The packs' part in a commit: syncing, recording and retiring them. */
#include <assert.h>
#include <stdio.h>

#include "base/blocking.h"
#include "base/named.h"
#include "fs/store/pack_state.h"
#include "fs/store/tenure.h"

enum {
	/* See zero_ahead(). */
	SMALL_SYNC_BYTES = 3 * BLOCK_BYTES,
	SMALL_SYNC_STREAK = 8,
	ZEROED_BYTES = 256 * KIB,
};

/*
 * The first write to a preallocated block changes the file's extents, so ext4
 * must commit its journal to sync it. That costs more than a small run does.
 * During a streak of small syncs, the blocks ahead are therefore filled with
 * zeros in large steps, and each later sync writes only its run.
 *
 * Without a journal this gains nothing. Other filesystems may copy on write,
 * and using up a preallocated block there would break P3. This drops the lock
 * while it writes.
 */
static int zero_ahead(struct packs *packs, struct pack *pack)
{
	static const uint8_t zeros[ZEROED_BYTES];
	uint32_t from = whole_blocks(pack->used);
	uint32_t to = MIN(from + ZEROED_BYTES, pack->allocated);
	bool is_small = from - pack->fence <= SMALL_SYNC_BYTES;

	pack->small_syncs = is_small ? pack->small_syncs + 1 : 0;
	if (!packs->may_zero || pack->small_syncs < SMALL_SYNC_STREAK ||
	    pack->sealed || from < pack->zeroed || from >= to)
		return 0;

	packs->is_zeroing = true;
	brief_unlock(&packs->lock);
	int err = io_write(pack->fd, zeros, to - from, from);
	brief_lock(&packs->lock);
	packs->is_zeroing = false;
	pthread_cond_broadcast(&packs->zeroing_ended);
	pack->zeroed = to;
	return io_is_full(err) ? 0 : err;
}

/*
 * Drops the lock during the I/O. Only this thread frees packs, so `pack` stays
 * valid.
 */
static int sync_pack(struct packs *packs, struct pack *pack)
{
	int err = zero_ahead(packs, pack);

	if (err)
		return err;

	uint32_t used = pack->used, fence = whole_blocks(used);
	bool cut = pack->sealed && pack->allocated > fence;

	pack->dirty = false;
	pack->fence = fence;
	/* A run being written may share a block with one to be committed. */
	pack->awaited = pack->writing;
	pack->writing = 0;
	while (pack->awaited)
		pthread_cond_wait(&packs->written, &packs->lock);
	brief_unlock(&packs->lock);
	err = cut ? pack_cut_to(packs, pack, fence) : 0;
	if (!err)
		err = io_sync(pack->fd);
	brief_lock(&packs->lock);

	if (err)
		pack->dirty = true;
	else
		pack->synced = used;
	if (!err && cut)
		pack->allocated = fence;
	return err;
}

int packs_sync(struct packs *packs)
{
	struct pack *pack;
	int err = 0;

	brief_lock(&packs->lock);
	bool dir_dirty = packs->dir_dirty;
	uint64_t end_id = packs->next_id;

	packs->dir_dirty = false;
	TAILQ_FOREACH (pack, &packs->active, link)
		if (!err && pack->dirty && pack->id < end_id)
			err = sync_pack(packs, pack);
	packs->dir_dirty |= err && dir_dirty;
	brief_unlock(&packs->lock);

	/* P2 covers the name too: syncing a file does not sync its entry. */
	return !err && dir_dirty ? io_sync(packs->dir_fd) : err;
}

/* Only this thread frees packs, so each stays valid without the lock. */
int packs_check_names(struct packs *packs)
{
	int err = 0;

	brief_lock(&packs->lock);
	for (struct pack *pack = TAILQ_FIRST(&packs->active); pack && !err;
	     pack = TAILQ_NEXT(pack, link)) {
		if (!pack->synced)
			continue;
		brief_unlock(&packs->lock);

		struct pack_name name = pack_name(pack->id);
		char path[sizeof(PACKS_DIR) + sizeof(name)];
		if (named_check(packs->dir_fd, name.text, pack->fd)) {
			snprintf(path, sizeof(path), PACKS_DIR "/%s",
				 name.text);
			err = tenure_report(path);
		}
		brief_lock(&packs->lock);
	}
	brief_unlock(&packs->lock);
	return err;
}

int packs_record(struct packs *packs, struct meta_db *db,
		 struct meta_counters *counters)
{
	int err = 0;

	brief_lock(&packs->lock);
	struct pack *pack = TAILQ_FIRST(&packs->active);

	counters->of[COUNTER_OPEN_PACK] = pack ? pack->id : packs->next_id;
	counters->of[COUNTER_NEXT_PACK] = packs->next_id;
	for (; pack && !err; pack = TAILQ_NEXT(pack, link)) {
		if (pack->synced == pack->recorded)
			continue;
		brief_unlock(&packs->lock);
		err = meta_pack_grow(db, pack->id, pack->synced);
		brief_lock(&packs->lock);
	}
	brief_unlock(&packs->lock);
	return err;
}

void packs_retire(struct packs *packs, uint64_t epoch)
{
	brief_lock(&packs->lock);
	for (struct pack *pack = TAILQ_FIRST(&packs->active), *next; pack;
	     pack = next) {
		next = TAILQ_NEXT(pack, link);
		pack->recorded = pack->synced;
		if (!pack->sealed || pack->dirty || pack->appending ||
		    pack->last_epoch > epoch)
			continue;
		assert(pack->synced == pack->used); /* P4 */
		packs_forget(packs, pack);
	}
	brief_unlock(&packs->lock);
}
