#include "fs/volume/rewrite.h"

#include "fs/volume/inodes.h"
#include "fs/volume/runs.h"
#include "fs/volume/segments.h"
#include "fs/volume/space.h"

/* The inode and segment of a slot. Both are NULL if it holds another page. */
struct holder {
	struct inode *inode;
	struct segment *segment;
};

/* May miss. Returns -ESTALE if the file is gone. */
static int find_holder(struct volume *volume, struct page_slot slot,
		       struct page_ref ref, struct holder *out)
{
	struct holder found;
	int err = inode_get(volume, slot.ino, &found.inode);

	*out = (struct holder){ 0 };
	if (err || slot.page >= howmany(found.inode->row.size, PAGE_BYTES))
		return err;
	err = segment_get(volume, found.inode, slot.page, &found.segment);
	if (!err && segment_slot(found.segment, slot.page) == slot_of_ref(ref))
		*out = found;
	return err;
}

static void make_swap(struct volume *volume, struct page_swap *swap,
		      struct holder holder)
{
	swap->done = holder.inode;
	if (swap->done)
		segment_set(volume, holder.inode, holder.segment,
			    swap->slot.page, slot_of_ref(swap->to));
}

/* May miss. `*gone` has a bit for each swap whose file has been found gone. */
static int find_holders(struct volume *volume, const struct page_swap *swaps,
			unsigned count, uint32_t *gone, struct holder *out)
{
	int err = space_admit(volume, NEED_TO_FREE);

	for (unsigned i = 0; !err && i < count; i++) {
		if (*gone >> i & 1)
			continue;
		err = find_holder(volume, swaps[i].slot, swaps[i].from,
				  &out[i]);
		if (err == -ESTALE) {
			*gone |= 1U << i;
			return MISSED;
		}
	}
	return err;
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

	struct holder holders[RUN_PAGES];
	uint32_t gone = 0;

	err = RETRY_ON_MISS(
		find_holders(volume, swaps, row->count, &gone, holders));
	if (err) {
		run_discard(volume, run);
		return volume_leave(volume, err);
	}

	run_add(volume, run, volume->epochs.open);
	for (unsigned i = 0; i < row->count; i++) {
		swaps[i].to = (struct page_ref){ run->row.id, i };
		swaps[i].witness = swaps[i].slot;
		assert(run->cached.epoch == volume->epochs.open); /* V4 */
		make_swap(volume, &swaps[i], holders[i]);
	}
	return volume_leave(volume, 0);
}

/* May miss. */
static int share(struct volume *volume, struct page_swap *swap)
{
	struct holder witness = { 0 }, holder = { 0 };
	int err = space_admit(volume, NEED_TO_ALTER);

	if (!err)
		err = find_holder(volume, swap->witness, swap->to, &witness);
	if (witness.inode)
		err = find_holder(volume, swap->slot, swap->from, &holder);
	/* V4: the witness has held the page since it was looked up. */
	assert(!holder.inode ||
	       witness.segment->cached.turn == volume->cache.turn);
	make_swap(volume, swap, holder);
	return err == -ESTALE ? 0 : err;
}

uint64_t rewrite_spare_bytes(struct volume *volume)
{
	return packs_optimized_room(volume->packs);
}

int rewrite_share(struct volume *volume, struct page_swap *swaps, size_t count)
{
	int err = 0;

	/* The lock is dropped after each swap, since there may be very many. */
	for (size_t i = 0; !err && i < count; i++) {
		volume_enter(volume);
		err = volume_leave(volume,
				   RETRY_ON_MISS(share(volume, &swaps[i])));
	}
	return err;
}

void rewrite_encode(struct volume *volume, struct encode_page *pages,
		    size_t count, uint8_t *out)
{
	codec_encode(volume->codec, pages, count, CODEC_URGENT, out);
}
