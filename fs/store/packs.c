/* Gives runs their places in packs, which it makes, grows and seals. */
#include "fs/store/packs.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/blocking.h"
#include "base/host.h"
#include "base/util.h"
#include "fs/store/pack_state.h"

enum {
	GROW_BYTES = 4 * MIB,
	WRITEBACK_BYTES = 2 * MIB,
	/*
	 * Recovery visits every pack from the first open one on. So a pack is
	 * sealed once the other kind has taken this many ids since.
	 */
	OPEN_IDS_MAX = 8,
};

struct pack_name pack_name(uint64_t id)
{
	struct pack_name name;

	snprintf(name.text, sizeof(name.text), "%016" PRIx64, id);
	return name;
}

int packs_open(int dir_fd, uint64_t next_id, struct packs **out)
{
	struct packs *packs = malloc(sizeof(*packs));

	if (!packs)
		return -ENOMEM;
	*packs = (struct packs){ .resize_lock = PTHREAD_MUTEX_INITIALIZER,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .written = PTHREAD_COND_INITIALIZER,
				 .zeroing_ended = PTHREAD_COND_INITIALIZER,
				 .dir_fd = dir_fd,
				 .next_id = next_id };
	packs->may_zero = host_is_journaled_ext4(dir_fd);
	TAILQ_INIT(&packs->active);
	*out = packs;
	return 0;
}

void packs_set_bounds(struct packs *packs, const struct pack_bounds *bounds)
{
	packs->bounds = *bounds;
}

static int remove_pack(struct packs *packs, uint64_t id)
{
	return quota_remove_pack(packs->bounds.quota, packs->dir_fd,
				 pack_name(id).text);
}

static void free_pack(struct pack *pack)
{
	close(pack->fd);
	free(pack);
}

void packs_forget(struct packs *packs, struct pack *pack)
{
	TAILQ_REMOVE(&packs->active, pack, link);
	free_pack(pack);
}

void packs_close(struct packs *packs)
{
	if (!packs)
		return;
	for (struct pack *pack = TAILQ_FIRST(&packs->active), *next; pack;
	     pack = next) {
		next = TAILQ_NEXT(pack, link);
		packs_forget(packs, pack);
	}
	free(packs);
}

/* Returns the first pack for fresh runs from `pack` on, or NULL. */
static struct pack *fresh_from(struct pack *pack)
{
	while (pack && pack->is_optimized)
		pack = TAILQ_NEXT(pack, link);
	return pack;
}

/* Returns the last pack of its kind, unless that is sealed. */
static struct pack *last_open(struct packs *packs, bool is_optimized)
{
	struct pack *pack = TAILQ_LAST(&packs->active, pack_list);

	while (pack && pack->is_optimized != is_optimized)
		pack = TAILQ_PREV(pack, pack_list, link);
	return pack && !pack->sealed ? pack : NULL;
}

/*
 * Returns the space that can be claimed in `pack` and the packs after it. A run
 * that does not fit goes to the next pack, so the last RUN_BYTES of each are
 * not counted. Space and claims are counted in whole blocks, which covers the
 * gap that follows a sync.
 */
static uint64_t room_from(const struct pack *pack)
{
	uint64_t room = 0;

	for (; pack; pack = TAILQ_NEXT(pack, link)) {
		uint64_t unsure = whole_blocks(pack->used) + RUN_BYTES;

		if (!pack->sealed && !pack->is_optimized &&
		    pack->allocated > unsure)
			room += pack->allocated - unsure;
	}
	return room;
}

/* Claims `bytes` and returns 0, or returns how many are lacking. */
static uint64_t claim_or_lack(struct packs *packs, uint64_t bytes)
{
	bytes = whole_blocks(bytes);
	brief_lock(&packs->lock);
	uint64_t room = room_from(TAILQ_FIRST(&packs->active));
	uint64_t lack =
		packs->claimed + bytes - MIN(room, packs->claimed + bytes);
	if (!lack)
		packs->claimed += bytes;
	brief_unlock(&packs->lock);
	return lack;
}

bool packs_try_claim(struct packs *packs, uint64_t bytes)
{
	return !claim_or_lack(packs, bytes);
}

void packs_unclaim(struct packs *packs, uint64_t bytes)
{
	brief_lock(&packs->lock);
	assert(packs->claimed >= whole_blocks(bytes));
	packs->claimed -= whole_blocks(bytes);
	brief_unlock(&packs->lock);
}

/* Grows a pack by a generous step, or on a full disk by just `lack` bytes. */
static int allocate(const struct pack_bounds *bounds, int fd, uint32_t *size,
		    uint64_t lack, const struct io_room *room)
{
	uint64_t least = MIN(*size + roundup(lack, PAGE_BYTES) + RUN_BYTES,
			     (uint64_t)PACK_BYTES);
	uint64_t to = MIN(least + GROW_BYTES, (uint64_t)PACK_BYTES);

	if (bounds->can_spare && !bounds->can_spare(bounds->arg, to - *size))
		to = least;

	int err = quota_allocate_pack(bounds->quota, fd, *size, to);
	while (io_is_full(err) &&
	       (to > least || (room && room->make(room->arg)))) {
		to = least;
		err = quota_allocate_pack(bounds->quota, fd, *size, to);
	}
	if (!err)
		*size = to;
	return err;
}

static void seal(struct pack *pack)
{
	pack->sealed = pack->dirty = true;
}

/* Needs both locks. */
static void seal_stale(struct packs *packs)
{
	struct pack *pack;

	TAILQ_FOREACH (pack, &packs->active, link)
		if (!pack->sealed && pack->used &&
		    pack->id + OPEN_IDS_MAX < packs->next_id &&
		    (pack->is_optimized || !packs->claimed))
			seal(pack);
}

static int add_pack(struct packs *packs, bool is_optimized, uint64_t lack,
		    const struct io_room *room)
{
	struct pack_name name = pack_name(packs->next_id);
	struct pack *pack = calloc(1, sizeof(*pack));

	if (!pack)
		return -ENOMEM;
	/* Never O_TRUNC: a file of this name may be shared with a snapshot. */
	int err = remove_pack(packs, packs->next_id);
	do
		pack->fd = err ? err
			       : io_open(packs->dir_fd, name.text,
					 O_RDWR | O_CREAT | O_EXCL);
	while (io_room_made(room, pack->fd));
	err = pack->fd < 0 ? pack->fd
			   : allocate(&packs->bounds, pack->fd,
				      &pack->allocated, lack, room);
	if (err) {
		if (pack->fd >= 0) {
			remove_pack(packs, packs->next_id);
			close(pack->fd);
		}
		free(pack);
		return err;
	}

	brief_lock(&packs->lock);
	pack->id = packs->next_id++;
	pack->is_optimized = is_optimized;
	packs->dir_dirty = true;
	TAILQ_INSERT_TAIL(&packs->active, pack, link);
	seal_stale(packs);
	brief_unlock(&packs->lock);
	return 0;
}

/* Needs resize_lock, which keeps the last pack from being sealed or freed. */
static int grow(struct packs *packs, bool is_optimized, uint64_t lack,
		const struct io_room *room)
{
	brief_lock(&packs->lock);
	struct pack *last = last_open(packs, is_optimized);
	uint32_t size = last ? last->allocated : PACK_BYTES;
	brief_unlock(&packs->lock);

	if (size == PACK_BYTES)
		return add_pack(packs, is_optimized, lack, room);

	int err = allocate(&packs->bounds, last->fd, &size, lack, room);
	brief_lock(&packs->lock);
	last->allocated = size;
	brief_unlock(&packs->lock);
	return err;
}

int packs_claim(struct packs *packs, uint64_t bytes, const struct io_room *room)
{
	uint64_t lack;
	int err = 0;

	pthread_mutex_lock(&packs->resize_lock);
	while (!err && (lack = claim_or_lack(packs, bytes)))
		err = grow(packs, false, lack, room);
	pthread_mutex_unlock(&packs->resize_lock);
	return err;
}

/*
 * Returns the first open pack with room for `size` bytes, and seals those
 * before it. By P3 there is one if the caller holds a claim.
 */
static struct pack *pack_with_room(struct packs *packs, uint32_t size)
{
	struct pack *pack;

	TAILQ_FOREACH (pack, &packs->active, link) {
		if (pack->sealed || pack->is_optimized)
			continue;
		if (pack->allocated - next_offset(pack) >= size)
			break;
		if (fresh_from(TAILQ_NEXT(pack, link)))
			seal(pack);
	}
	return pack;
}

/* Needs the lock. Gives the run its place, which write_run() then fills. */
static void place_run(struct pack *pack, struct meta_run *run, uint32_t size)
{
	assert(next_offset(pack) >= whole_blocks(pack->synced)); /* P1 */
	assert(next_offset(pack) + size <= pack->allocated);	 /* P3 */
	run->pack = pack->id;
	run->offset = next_offset(pack);
	pack->used = run->offset + size;
	pack->dirty = true;
	pack->appending++;
	pack->writing++;
}

static int write_run(struct packs *packs, struct pack *pack,
		     const struct meta_run *run, const void *bytes,
		     const struct io_room *room)
{
	uint32_t size = meta_run_bytes(run, RUN_ALL);

	brief_lock(&packs->lock);
	while (packs->is_zeroing)
		pthread_cond_wait(&packs->zeroing_ended, &packs->lock);
	brief_unlock(&packs->lock);

	int err = io_write_with_room(pack->fd, bytes, size, run->offset, room);

	/* Writing out early leaves the commit little to wait for. */
	uint32_t done = run->offset / WRITEBACK_BYTES * WRITEBACK_BYTES;
	brief_lock(&packs->lock);
	uint32_t from = pack->written_back;
	pack->written_back = MAX(from, done);
	pack->appending -= err != 0;
	if (run->offset >= pack->fence)
		pack->writing--;
	else if (!--pack->awaited)
		pthread_cond_signal(&packs->written);
	brief_unlock(&packs->lock);
	if (err || done <= from)
		return err;
	io_start_writeback(pack->fd, from, done - from);
	/* Wait for older write-back, or reads would queue behind it. */
	if (from > WRITEBACK_BYTES)
		io_await_writeback(packs->dir_fd, pack_name(run->pack).text,
				   from - WRITEBACK_BYTES);
	return 0;
}

int packs_append(struct packs *packs, struct meta_run *run, const void *bytes,
		 const struct io_room *room)
{
	uint32_t size = meta_run_bytes(run, RUN_ALL);

	brief_lock(&packs->lock);
	assert(packs->claimed >= size); /* P3 */
	struct pack *pack = pack_with_room(packs, size);
	if (pack)
		place_run(pack, run, size);
	brief_unlock(&packs->lock);
	return pack ? write_run(packs, pack, run, bytes, room) : -ENOSPC;
}

/* Needs resize_lock. Returns NULL if a pack must grow, or be added, first. */
static struct pack *place_optimized(struct packs *packs, struct meta_run *run,
				    uint32_t size)
{
	brief_lock(&packs->lock);
	struct pack *pack = last_open(packs, true);
	bool fits = pack && pack->allocated - next_offset(pack) >= size;

	if (fits)
		place_run(pack, run, size);
	else if (pack && pack->allocated == PACK_BYTES)
		seal(pack);
	brief_unlock(&packs->lock);
	return fits ? pack : NULL;
}

int packs_append_optimized(struct packs *packs, struct meta_run *run,
			   const void *bytes)
{
	uint32_t size = meta_run_bytes(run, RUN_ALL);
	struct pack *pack = NULL;
	int err = 0;

	pthread_mutex_lock(&packs->resize_lock);
	while (!err && !(pack = place_optimized(packs, run, size)))
		err = grow(packs, true, size, NULL);
	pthread_mutex_unlock(&packs->resize_lock);
	return pack ? write_run(packs, pack, run, bytes, NULL) : err;
}

uint64_t packs_optimized_room(struct packs *packs)
{
	brief_lock(&packs->lock);
	const struct pack *pack = last_open(packs, true);
	uint64_t bytes = pack ? pack->allocated - pack->used : 0;
	brief_unlock(&packs->lock);
	return bytes;
}

static struct pack *find(struct packs *packs, uint64_t id)
{
	struct pack *pack;

	TAILQ_FOREACH (pack, &packs->active, link)
		if (pack->id == id)
			break;
	return pack;
}

void packs_release(struct packs *packs, uint64_t id, uint64_t epoch)
{
	brief_lock(&packs->lock);
	struct pack *pack = find(packs, id);
	assert(pack && pack->appending); /* P4 */
	pack->appending--;
	pack->last_epoch = MAX(pack->last_epoch, epoch);
	brief_unlock(&packs->lock);
}

bool packs_is_active(struct packs *packs, uint64_t id)
{
	brief_lock(&packs->lock);
	bool active = find(packs, id);
	brief_unlock(&packs->lock);
	return active;
}

bool packs_has_synced(struct packs *packs, const struct meta_run *run)
{
	uint32_t end = run->offset + meta_run_bytes(run, RUN_ALL);

	brief_lock(&packs->lock);
	const struct pack *pack = find(packs, run->pack);
	bool has_synced = pack && end <= pack->synced;
	brief_unlock(&packs->lock);
	return has_synced;
}

int pack_cut_to(struct packs *packs, const struct pack *pack, uint32_t size)
{
	assert(size % BLOCK_BYTES == 0 && size >= pack->synced); /* P1 */
	return quota_truncate_pack(packs->bounds.quota, pack->fd, size);
}

/*
 * Seals the pack in use and returns 0. If the later packs could not then hold
 * all that is claimed, it seals nothing and returns how many bytes they lack.
 */
static uint64_t seal_or_lack(struct packs *packs, bool *is_last)
{
	uint64_t lack = 0;

	brief_lock(&packs->lock);
	struct pack *pack = pack_with_room(packs, 0);
	if (pack && pack->used) {
		uint64_t room = room_from(TAILQ_NEXT(pack, link));

		lack = packs->claimed - MIN(room, packs->claimed);
		*is_last = !fresh_from(TAILQ_NEXT(pack, link));
		if (!lack)
			seal(pack);
	}
	brief_unlock(&packs->lock);
	return lack;
}

int packs_seal(struct packs *packs, const struct io_room *room)
{
	bool is_last = false;
	uint64_t lack;
	int err = 0;

	pthread_mutex_lock(&packs->resize_lock);
	brief_lock(&packs->lock);
	struct pack *optimized = last_open(packs, true);
	if (optimized)
		seal(optimized);
	brief_unlock(&packs->lock);
	while (!err && (lack = seal_or_lack(packs, &is_last)))
		err = is_last ? add_pack(packs, false, lack, room)
			      : grow(packs, false, lack, room);
	pthread_mutex_unlock(&packs->resize_lock);
	return err;
}

/*
 * Drops the lock during the I/O. The space leaves the accounts first, so that
 * nothing can claim it meanwhile.
 */
static int trim_pack(struct packs *packs, struct pack *pack)
{
	uint32_t kept = whole_blocks(pack->used);

	pack->allocated = kept;
	pack->zeroed = pack->small_syncs = 0;
	if (!kept) {
		TAILQ_REMOVE(&packs->active, pack, link);
		packs->dir_dirty = true;
	}
	brief_unlock(&packs->lock);
	int err = kept ? pack_cut_to(packs, pack, kept)
		       : remove_pack(packs, pack->id);
	if (!kept)
		free_pack(pack);
	brief_lock(&packs->lock);
	return err;
}

int packs_trim(struct packs *packs)
{
	int err = 0;

	pthread_mutex_lock(&packs->resize_lock);
	brief_lock(&packs->lock);
	for (struct pack *pack = TAILQ_FIRST(&packs->active), *next;
	     pack && !err; pack = next) {
		bool has_spare = !pack->sealed &&
				 pack->allocated != whole_blocks(pack->used);

		next = TAILQ_NEXT(pack, link);
		if (has_spare && (!packs->claimed || pack->is_optimized))
			err = trim_pack(packs, pack);
	}
	brief_unlock(&packs->lock);
	pthread_mutex_unlock(&packs->resize_lock);
	return err;
}

uint64_t packs_spare_bytes(struct packs *packs)
{
	struct pack *pack;
	uint64_t bytes = 0;

	brief_lock(&packs->lock);
	TAILQ_FOREACH (pack, &packs->active, link)
		bytes += pack->allocated - pack->recorded;
	brief_unlock(&packs->lock);
	return bytes;
}
