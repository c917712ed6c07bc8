#include "fs/optimize/sharers.h"

#include "meta/search.h"

enum { EXTENTS_AT_ONCE = 32 };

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

static int list_extents(struct sharers *sharers,
			const struct meta_extent *after,
			struct meta_extent *out)
{
	/* A page can have millions of sharers. */
	int count = sharers->pace && after->ino ? pace_step(sharers->pace) : 0;

	if (count)
		return count;
	if (sharers->lock)
		pthread_mutex_lock(sharers->lock);
	count = meta_extent_list_of_run(sharers->db, after, out,
					EXTENTS_AT_ONCE);
	if (sharers->lock)
		pthread_mutex_unlock(sharers->lock);
	return count;
}

static int follow_run(struct sharers *sharers, uint64_t run,
		      const struct page_swap *const *by_index)
{
	struct meta_extent extents[EXTENTS_AT_ONCE], last = { .run = run };
	int count = EXTENTS_AT_ONCE, err = 0;

	while (!err && count == EXTENTS_AT_ONCE) {
		count = list_extents(sharers, &last, extents);
		err = MIN(count, 0);
		for (int i = 0; !err && i < count; i++) {
			last = extents[i];
			err = follow_extent(sharers->volume, &last, by_index);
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
