#include "fs/volume/runs.h"

#include <stdlib.h>

#include "fs/volume/commit.h"
#include "fs/volume/readers.h"
#include "fs/volume/space.h"

static struct run *allocate(void)
{
	struct run *run = calloc(1, sizeof(*run));

	if (run) {
		run->cached.kind = CACHED_RUN;
		run->cached.bytes = sizeof(*run);
	}
	return run;
}

/*
 * A run may die while the lock is dropped, because the slot that led to it has
 * changed. Only a caller that starts again can tell that from damage. So a dead
 * run is cached too, with no pages, unless its id may yet be given out.
 */
static int load(struct volume *volume, uint64_t id)
{
	struct query query = { .kind = CACHED_RUN,
			       .majors = { id, id + 1 },
			       .minors = RANGE_ALL };
	struct meta_db *db = query_begin(volume, &query);
	struct run *run = allocate();
	int err = run ? meta_run_get(db, id, &run->row) : -ENOMEM;

	if (!query_end(volume, &query) ||
	    cache_find(&volume->cache, CACHED_RUN, id, 0))
		err = MISSED;
	if (err == -ENOENT && id < volume->epochs.next.run) {
		run->row.count = 0;
	} else if (err) {
		free(run);
		return err;
	}
	cache_add(&volume->cache, &run->cached, id, 0);
	return MISSED;
}

int run_get(struct volume *volume, uint64_t id, const struct meta_run **out)
{
	struct run *run = cache_find(&volume->cache, CACHED_RUN, id, 0);

	if (!run)
		return load(volume, id);
	*out = &run->row;
	return run->row.count ? 0 : -ENOENT;
}

int run_locate(struct volume *volume, struct page_ref ref,
	       struct page_place *place)
{
	const struct meta_run *run;
	int err = run_get(volume, ref.run, &run);

	if (err)
		return err;
	if (ref.index >= run->count ||
	    run->pages[ref.index].codec == CODEC_ZERO)
		return -ENOENT;
	fetch_locate(volume->fetcher, run, ref.index, place);
	return 0;
}

int run_next_in_pack(struct volume *volume, uint64_t pack, uint64_t id,
		     struct meta_run *out)
{
	struct meta_db *db = reader_begin(volume);
	int err = meta_run_next_in_pack(db, pack, id, out);

	reader_end(volume, db);
	return err;
}

int run_read_plain(struct volume *volume, const struct meta_run *run,
		   uint32_t mask, uint8_t *plain)
{
	struct page_place place = { 0 };
	int err = 0;

	for (unsigned i = 0; !err && i < run->count; i++) {
		if (!(mask >> i & 1) || run->pages[i].codec == CODEC_ZERO)
			continue;
		place.plain = plain;
		fetch_locate(volume->fetcher, run, i, &place);
		err = fetch_pages(volume->fetcher, &place, 1, CODEC_URGENT);
		plain += run->pages[i].plain_bytes;
	}
	return err;
}

static int append(struct volume *volume, const struct meta_run *row,
		  const void *bytes, bool is_optimized, struct run **out)
{
	struct run *run = allocate();

	if (!run)
		return -ENOMEM;
	run->row = *row;

	int err = is_optimized ? packs_append_optimized(volume->packs,
							&run->row, bytes)
			       : packs_append(volume->packs, &run->row, bytes,
					      space_pack_room(volume));
	if (err)
		free(run);
	else
		*out = run;
	return err;
}

int run_append(struct volume *volume, const struct meta_run *row,
	       const void *bytes, struct run **out)
{
	return append(volume, row, bytes, false, out);
}

int run_append_optimized(struct volume *volume, const struct meta_run *row,
			 const void *bytes, struct run **out)
{
	return append(volume, row, bytes, true, out);
}

static void bind_to_epoch(struct volume *volume, const struct run *run,
			  struct epoch *epoch)
{
	epoch->pack_bytes += meta_run_bytes(&run->row, RUN_ALL);
	packs_release(volume->packs, run->row.pack, epoch->number);
}

void run_add(struct volume *volume, struct run *run, struct epoch *epoch)
{
	run->row.id = volume->epochs.next.run++;
	cache_add(&volume->cache, &run->cached, run->row.id, 0);
	cache_hand_over(volume, &run->cached, epoch, &epoch->runs);
	bind_to_epoch(volume, run, epoch);
}

static void add_move(struct volume *volume, struct run *run, uint64_t from_pack)
{
	run->from_pack = from_pack;
	TAILQ_INSERT_TAIL(&volume->epochs.open->moves, &run->cached, link);
	commit_count(volume, volume->epochs.open, run->cached.bytes);
}

void run_add_move(struct volume *volume, struct run *run, uint64_t from_pack)
{
	add_move(volume, run, from_pack);
	bind_to_epoch(volume, run, volume->epochs.open);
}

/* This is a move to the place where the run is already. */
int run_change_shares(struct volume *volume, const struct meta_run *row)
{
	struct run *run = allocate();

	if (!run)
		return -ENOMEM;
	run->row = *row;
	add_move(volume, run, row->pack);
	return 0;
}

void run_discard(struct volume *volume, struct run *run)
{
	packs_release(volume->packs, run->row.pack, 0);
	free(run);
}

void run_forget(struct volume *volume, uint64_t id)
{
	struct run *run = cache_find(&volume->cache, CACHED_RUN, id, 0);

	queries_note_change(volume, CACHED_RUN,
			    &(struct tree_node){ .major = id }, NULL);
	if (run && !run->cached.epoch)
		cache_drop(&volume->cache, &run->cached);
}
