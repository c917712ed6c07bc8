#include "fs/optimize/sharers.h"

#include "meta/search.h"

enum { EXTENTS_AT_ONCE = 32 };

static int find_left_out(struct selection *selection, uint64_t run,
			 uint32_t *out)
{
	struct meta_extent extents[EXTENTS_AT_ONCE], last = { .run = run };
	int count;

	*out = 0;
	while ((count = meta_extent_list_of_run(selection->db, &last, extents,
						EXTENTS_AT_ONCE)) > 0) {
		for (int i = 0; i < count; i++)
			if (bitset_has(&selection->left_out, extents[i].ino))
				*out |= run_mask(extents[i].index,
						 extents[i].count);
		last = extents[count - 1];
	}
	return count;
}

int sharers_any_left_out(struct sharers *sharers, struct page_ref ref)
{
	if (!sharers->selection->left_out_files)
		return 0;
	if (sharers->last_run != ref.run) {
		int err = find_left_out(sharers->selection, ref.run,
					&sharers->last_left_out);

		if (err)
			return err;
		sharers->last_run = ref.run;
	}
	return sharers->last_left_out >> ref.index & 1;
}

/* `by_index` has the swap, or NULL, for each page of the extent's run. */
static int follow_extent(struct volume *volume,
			 const struct meta_extent *extent,
			 const struct page_swap *const *by_index)
{
	struct page_swap swaps[RUN_PAGES];
	size_t count = 0;

	for (unsigned i = 0; i < extent->count; i++) {
		if (!by_index[extent->index + i])
			continue;
		swaps[count] = *by_index[extent->index + i];
		swaps[count++].slot =
			(struct page_slot){ extent->ino, extent->page + i };
	}
	return rewrite_share(volume, swaps, count);
}

static int follow_run(struct sharers *sharers, uint64_t run,
		      const struct page_swap *const *by_index)
{
	struct meta_extent extents[EXTENTS_AT_ONCE], last = { .run = run };
	struct selection *selection = sharers->selection;
	int count = EXTENTS_AT_ONCE, err = 0;

	while (!err && count == EXTENTS_AT_ONCE) {
		pthread_mutex_lock(sharers->lock);
		count = meta_extent_list_of_run(selection->db, &last, extents,
						EXTENTS_AT_ONCE);
		pthread_mutex_unlock(sharers->lock);
		err = MIN(count, 0);
		for (int i = 0; !err && i < count; i++) {
			last = extents[i];
			err = follow_extent(selection->job->volume, &last,
					    by_index);
		}
	}
	return err;
}

int sharers_follow(struct sharers *sharers, const struct page_swap *swaps,
		   size_t count)
{
	uint32_t followed = 0;
	int err = 0;

	for (size_t first = 0; !err && first < count; first++) {
		const struct page_swap *by_index[RUN_PAGES] = { 0 };
		uint64_t run = swaps[first].from.run;

		if (followed >> first & 1)
			continue;
		for (size_t i = first; i < count; i++)
			if (swaps[i].from.run == run) {
				by_index[swaps[i].from.index] = &swaps[i];
				followed |= 1U << i;
			}
		err = follow_run(sharers, run, by_index);
	}
	return err;
}
