#include "fs/volume/move.h"

#include <stdlib.h>
#include <string.h>

#include "fs/store/solid_run.h"
#include "fs/volume/readers.h"
#include "fs/volume/runs.h"
#include "fs/volume/space.h"
#include "fs/volume/waste.h"

struct buffers {
	uint8_t plain[RUN_BYTES], bytes[RUN_BYTES];
};

struct move {
	uint64_t pack;
	uint64_t left_bytes;	/* to write, as far as is known */
	uint64_t claimed_bytes; /* in whole blocks, as packs.h counts them */
	bool may_use_reserve;
	struct meta_run row;
	struct buffers buffers;
};

static bool is_live(const struct meta_run *run, unsigned index)
{
	return run->live >> index & 1;
}

/* Reads the run and closes the gaps that its dead pages leave. */
static int compact(struct volume *volume, struct meta_run *run, uint8_t *bytes)
{
	struct pack_file *file = pack_files_pin(&volume->pack_files, run->pack);
	unsigned count = RUN_PAGES - __builtin_clz(run->live);
	size_t from = 0, to = 0;

	if (!file)
		return error_is_passing(-errno) ? -errno : -EIO;

	int err = pack_file_read(file, bytes,
				 meta_run_bytes(run, run_mask(0, count)),
				 run->offset);
	pack_file_unpin(file);
	if (err)
		return error_is_passing(err) ? err : -EIO;
	for (unsigned i = 0; i < run->count; i++) {
		size_t size = run->pages[i].encoded_bytes;

		if (is_live(run, i)) {
			memmove(bytes + to, bytes + from, size);
			to += size;
		} else {
			run->pages[i] = (struct page_info){ 0 };
		}
		from += size;
	}
	return 0;
}

static void make_raw(struct meta_run *run)
{
	run->kind = RUN_PAGED;
	for (unsigned i = 0; i < run->count; i++) {
		struct page_info *page = &run->pages[i];

		page->encoded_bytes = page->plain_bytes;
		page->codec = page->plain_bytes ? CODEC_RAW : CODEC_ZERO;
		page->param = 0;
	}
}

/* Dead pages can leave a solid run only if its frame is made again. */
static int reframe(struct volume *volume, struct meta_run *run,
		   struct buffers *buffers)
{
	const struct solid_options as_before = {
		.level = run->pages[__builtin_ctz(run->live)].param,
		.features = encoding_find(run->kind, CODEC_ZSTD)->feature,
	};
	struct solid_job job = { run, buffers->plain, buffers->bytes, 0 };
	int err = run_read_plain(volume, run, run->live, buffers->plain);

	if (err)
		return err;
	for (unsigned i = 0; i < run->count; i++)
		if (!is_live(run, i))
			run->pages[i] = (struct page_info){ 0 };

	solid_runs_encode(NULL, &as_before, &job, 1);
	if (job.err != -ENOSPC)
		return job.err;
	make_raw(run);
	memcpy(buffers->bytes, buffers->plain, meta_run_bytes(run, RUN_ALL));
	return 0;
}

/*
 * Loads the run after `move->row`, without its dead pages. Returns 1 if there
 * was one, and 0 at the end of the pack.
 */
static int load_next(struct volume *volume, struct move *move)
{
	struct meta_run *row = &move->row;
	int err = run_next_in_pack(volume, move->pack, row->id, row);

	if (err)
		return err == -ENOENT ? 0 : err;
	if (!row->live)
		return -EIO;

	bool needs_frame =
		row->kind != RUN_PAGED &&
		meta_run_bytes(row, row->live) < meta_run_bytes(row, RUN_ALL);
	volume_leave(volume, 0);
	err = needs_frame ? reframe(volume, row, &move->buffers)
			  : compact(volume, row, move->buffers.bytes);
	volume_enter(volume);
	return err ? err : 1;
}

/* Makes the move's claim cover `bytes` that are left to write. */
static int claim(struct volume *volume, struct move *move, uint64_t bytes)
{
	uint64_t wanted = roundup(bytes, PAGE_BYTES);
	uint64_t lack = wanted - MIN(wanted, move->claimed_bytes);
	int err = space_admit(volume, NEED_TO_FREE);

	move->left_bytes = bytes;
	if (err || !lack)
		return err;
	if (move->may_use_reserve) {
		err = space_claim(volume, lack, NEED_TO_FREE);
	} else {
		volume_leave(volume, 0);
		err = packs_claim(volume->packs, lack, NULL);
		volume_enter(volume);
	}
	if (!err)
		move->claimed_bytes += lack;
	return err;
}

/*
 * A move that stops half-way frees nothing, and what it has written is lost to
 * the reserve. So this reads the whole pack first, and claims its exact size.
 */
static int claim_from_reserve(struct volume *volume, struct move *move,
			      uint64_t live_bytes)
{
	uint64_t bytes = 0;
	int more = claim(volume, move, live_bytes);

	if (more)
		return more;
	while ((more = load_next(volume, move)) > 0)
		bytes += meta_run_bytes(&move->row, RUN_ALL);
	move->row.id = 0;
	return more ? more : claim(volume, move, bytes);
}

static int store_run(struct volume *volume, struct move *move)
{
	uint32_t size = meta_run_bytes(&move->row, RUN_ALL);
	int err = claim(volume, move, MAX(move->left_bytes, size));
	struct run *run;

	if (err)
		return err;
	volume_leave(volume, 0);
	err = run_append(volume, &move->row, move->buffers.bytes, &run);
	packs_unclaim(volume->packs, size);
	move->claimed_bytes -= roundup(size, PAGE_BYTES);
	move->left_bytes -= size;
	volume_enter(volume);
	if (!err)
		run_add_move(volume, run, move->pack);
	return volume_latch(volume, err, "writing a pack");
}

static int move_runs(struct volume *volume, struct move *move)
{
	int more;

	while ((more = load_next(volume, move)) > 0) {
		int err = store_run(volume, move);

		if (err)
			return err;
	}
	if (more || move->row.id)
		return more;

	/* A pack with live bytes and no run is damage, which repair mends. */
	struct meta_db *db = reader_begin(volume);
	struct meta_pack pack;
	bool is_damaged =
		!meta_pack_get(db, move->pack, &pack) && pack.live_bytes;

	reader_end(volume, db);
	return is_damaged ? -EIO : 0;
}

/* A claim that cannot succeed would give up the reserve for nothing. */
static bool may_fit(struct volume *volume, uint64_t bytes, bool frees_space)
{
	uint64_t room = waste_host_space(volume).free_bytes +
			packs_spare_bytes(volume->packs);

	return bytes <= room + (frees_space ? space_room_for_move(volume) : 0);
}

int move_pack(struct volume *volume, const struct meta_pack *pack,
	      bool frees_space)
{
	if (!may_fit(volume, pack->live_bytes, frees_space))
		return -ENOSPC;

	struct move *move = calloc(1, sizeof(*move));
	if (!move)
		return -ENOMEM;
	move->pack = pack->id;

	/* The reserve goes before the space that is kept for root. */
	int err = frees_space && space_would_take_kept(volume, pack->live_bytes)
			  ? -ENOSPC
			  : claim(volume, move, pack->live_bytes);
	/*
	 * Solid runs that are compressed again may need more than their live
	 * shares, and that too may come from the reserve.
	 */
	move->may_use_reserve = frees_space;
	if (io_is_full(err) && frees_space)
		err = claim_from_reserve(volume, move, pack->live_bytes);
	if (!err)
		err = move_runs(volume, move);
	packs_unclaim(volume->packs, move->claimed_bytes);
	free(move);
	return err;
}
