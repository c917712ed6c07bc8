#include "fs/core/move.h"

#include <stdlib.h>
#include <string.h>

#include "fs/core/runs.h"
#include "fs/core/space.h"
#include "fs/store/solid_run.h"

struct buffers {
	uint8_t plain[RUN_BYTES], bytes[RUN_BYTES];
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
	int err = file ? io_read(file->fd, bytes,
				 meta_run_bytes(run, run_mask(0, count)),
				 run->offset)
		       : -EIO;

	pack_file_unpin(file);
	if (err)
		return -EIO;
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
	size_t size = 0;
	int level = 1;

	for (unsigned i = 0; i < run->count; i++) {
		struct page_place place = { .plain = buffers->plain + size };

		if (!is_live(run, i))
			continue;
		fetch_locate(volume->fetcher, run, i, &place);

		int err = fetch_pages(volume->fetcher, &place, 1, CODEC_URGENT);
		if (err)
			return err;
		size += run->pages[i].plain_bytes;
		level = run->pages[i].param;
	}
	for (unsigned i = 0; i < run->count; i++)
		if (!is_live(run, i))
			run->pages[i] = (struct page_info){ 0 };

	int err = solid_run_encode(run, buffers->plain, level, buffers->bytes);
	if (err != -ENOSPC)
		return err;
	make_raw(run);
	memcpy(buffers->bytes, buffers->plain, size);
	return 0;
}

static int move_run(struct volume *volume, struct meta_run *row,
		    struct buffers *buffers)
{
	bool needs_frame =
		row->kind == RUN_SOLID &&
		meta_run_bytes(row, row->live) < meta_run_bytes(row, RUN_ALL);
	struct run *run;

	if (!row->live)
		return -EIO;
	volume_leave(volume, 0);
	int err = needs_frame ? reframe(volume, row, buffers)
			      : compact(volume, row, buffers->bytes);
	volume_enter(volume);

	uint32_t size = meta_run_bytes(row, RUN_ALL);
	if (!err)
		err = space_claim(volume, size, NEED_TO_FREE);
	if (err)
		return err;
	volume_leave(volume, 0);
	err = run_append(volume, row, buffers->bytes, &run);
	packs_unclaim(volume->packs, size);
	volume_enter(volume);
	if (!err)
		run_add_move(volume, run, row->pack);
	return volume_latch(volume, err, "writing a pack");
}

int move_pack(struct volume *volume, uint64_t id)
{
	struct buffers *buffers = malloc(sizeof(*buffers));
	struct meta_run row = { 0 };
	int err = buffers ? 0 : -ENOMEM;
	bool moved = false;

	while (!err) {
		err = meta_run_next_in_pack(volume->reader, id, row.id, &row);
		if (!err)
			err = move_run(volume, &row, buffers);
		moved |= !err;
	}
	free(buffers);
	if (err != -ENOENT)
		return err;

	/* Live bytes with no run are a wrong account, for repair to mend. */
	struct meta_pack pack;
	return !moved && !meta_pack_get(volume->reader, id, &pack) &&
			       pack.live_bytes
		       ? -EIO
		       : 0;
}
