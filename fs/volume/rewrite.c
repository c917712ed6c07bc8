#include "fs/volume/rewrite.h"

#include "fs/volume/inodes.h"
#include "fs/volume/runs.h"
#include "fs/volume/segments.h"
#include "fs/volume/space.h"

struct holder {
	struct inode *inode;
	struct segment *segment;
};

/*
 * Returns 1 if `slot` holds `ref`, and 0 if it holds another page or is gone.
 */
static int find_holder(struct volume *volume, struct page_slot slot,
		       struct page_ref ref, struct holder *out)
{
	int err = inode_get(volume, slot.ino, &out->inode);

	if (err)
		return err == -ESTALE ? 0 : err;
	if (slot.page >= howmany(out->inode->row.size, PAGE_BYTES))
		return 0;
	err = segment_get(volume, out->inode, slot.page, &out->segment);
	if (err)
		return err;
	return segment_slot(out->segment, slot.page) == slot_of_ref(ref);
}

static int make_swap(struct volume *volume, struct page_swap *swap)
{
	struct holder holder;
	int holds = find_holder(volume, swap->slot, swap->from, &holder);

	swap->done = holds > 0;
	if (swap->done)
		segment_set(volume, holder.inode, holder.segment,
			    swap->slot.page, slot_of_ref(swap->to));
	return MIN(holds, 0);
}

struct appending {
	const struct meta_run *row;
	const uint8_t *bytes;
	struct run **out;
};

static int try_append(struct volume *volume, void *arg)
{
	const struct appending *appending = arg;

	volume_leave(volume, 0);
	int err = run_append_optimized(volume, appending->row, appending->bytes,
				       appending->out);
	volume_enter(volume);
	return volume_latch(volume, err, "writing a pack");
}

static int append(struct volume *volume, const struct meta_run *row,
		  const uint8_t *bytes, struct run **out)
{
	struct appending appending = { row, bytes, out };

	return space_with_room(volume, meta_run_bytes(row, RUN_ALL), try_append,
			       &appending);
}

int rewrite_add_run(struct volume *volume, const struct meta_run *row,
		    const uint8_t *bytes, struct page_swap *swaps)
{
	struct run *run = NULL;

	volume_enter(volume);
	int err = append(volume, row, bytes, &run);
	if (!run)
		return volume_leave(volume, err);
	err = space_admit(volume, NEED_TO_FREE);
	if (err) {
		run_discard(volume, run);
		return volume_leave(volume, err);
	}

	run_add(volume, run, volume->epochs.open);
	for (unsigned i = 0; !err && i < row->count; i++) {
		swaps[i].to = (struct page_ref){ run->row.id, i };
		swaps[i].witness = swaps[i].slot;
		assert(run->cached.epoch == volume->epochs.open); /* V4 */
		err = make_swap(volume, &swaps[i]);
	}
	return volume_leave(volume, err);
}

int rewrite_share(struct volume *volume, struct page_swap *swaps, size_t count)
{
	int err = 0;

	volume_enter(volume);
	for (size_t i = 0; !err && i < count; i++) {
		struct holder witness;
		int holds = space_admit(volume, NEED_TO_ALTER);

		if (!holds)
			holds = find_holder(volume, swaps[i].witness,
					    swaps[i].to, &witness);
		swaps[i].done = false;
		err = holds > 0 ? make_swap(volume, &swaps[i]) : holds;
	}
	return volume_leave(volume, err);
}

void rewrite_encode(struct volume *volume, struct encode_page *pages,
		    size_t count, uint8_t *out)
{
	codec_encode(volume->codec, pages, count, CODEC_URGENT, out);
}
