/*
 * An index maps each checksum to the first page that was found with it. If the
 * index cannot hold every page, the checksums are divided into partitions, and
 * each scan indexes one partition. A match is followed through the pages after
 * it, whatever their partitions are. So the first scan finds nearly all of a
 * long copy, and shares it in one piece.
 */
#include "fs/optimize/dedup.h"

#include "fs/optimize/duplicates.h"
#include "fs/optimize/workers.h"

enum { SCANS_MAX = 16 };

struct dedup {
	struct workers workers;
	struct job *job;
	struct page_scan scan;
	struct page_index index;
	size_t index_pages;
	uint64_t parts, part, scans;
	bool fresh; /* whether this sweep is of pages not optimized before */
	struct page_slot last_copy, last_original;
	struct bitset counted; /* shared pages that are in the totals */
	struct dedup_totals totals;
};

/*
 * Tries the page that follows the last original. A page that is shared already
 * is left to the scan of its own partition. Otherwise it could move from one
 * original to another with every scan.
 */
static int follow_match(struct dedup *dedup, const struct mapped_page *copy,
			struct mapped_page *out)
{
	struct page_slot slot = dedup->last_original;

	if (copy->shared || copy->slot.ino != dedup->last_copy.ino)
		return 0;
	slot.page += copy->slot.page - dedup->last_copy.page;
	return page_index_try(&dedup->index, slot, copy, out);
}

/* Returns 1 if `copy` may be the same as another stored page. */
static int find_original(struct dedup *dedup, const struct mapped_page *copy,
			 struct mapped_page *out)
{
	bool in_part =
		page_index_key(&copy->info) % dedup->parts == dedup->part;
	int found = in_part ? page_index_look_up(&dedup->index, copy, out)
			    : follow_match(dedup, copy, out);

	if (found <= 0)
		return found;
	dedup->last_copy = copy->slot;
	dedup->last_original = out->slot;
	if (!pair_is_promising(copy, out))
		return 0;

	int skipped = selection_skips(dedup->scan.selection, copy);
	return skipped ? MIN(skipped, 0) : 1;
}

static int gather(struct workers *workers, void *arg)
{
	struct dedup *dedup = CONTAINER_OF(workers, struct dedup, workers);
	struct page_pairs *batch = arg;

	for (batch->count = 0; batch->count < PAIRS_MAX;) {
		struct mapped_page *copy = &batch->copies[batch->count];
		int found = page_scan_next(&dedup->scan, copy);

		if (found <= 0)
			return found ? found : batch->count > 0;
		bool is_fresh = !copy->effort;
		if (is_fresh != dedup->fresh)
			continue;
		dedup->job->progress.done_bytes += PAGE_BYTES / dedup->scans;
		found = find_original(dedup, copy,
				      &batch->originals[batch->count]);
		if (found < 0)
			return found;
		batch->count += found;
	}
	return 1;
}

static int count_shared(struct dedup *dedup, const struct page_pairs *pairs)
{
	int is_new = 0;

	pthread_mutex_lock(&dedup->workers.lock);
	for (size_t i = 0; is_new >= 0 && i < pairs->count; i++) {
		const struct mapped_page *copy = &pairs->copies[i];

		is_new = copy->shared ? bitset_add(&dedup->counted,
						   page_ref_number(copy->ref))
				      : 1;
		dedup->totals.pages++;
		if (is_new)
			dedup->totals.saved_bytes += copy->info.encoded_bytes;
	}
	pthread_mutex_unlock(&dedup->workers.lock);
	return MIN(is_new, 0);
}

static int share_equal(struct workers *workers, void *arg)
{
	struct dedup *dedup = CONTAINER_OF(workers, struct dedup, workers);
	struct volume *volume = dedup->job->volume;
	struct page_pairs *pairs = arg;

	pairs_list_refs(pairs);

	int err = volume_read_refs(volume, pairs->refs, 2 * pairs->count,
				   CODEC_URGENT, *pairs->plain, pairs->results);
	if (err)
		return err;
	pairs_keep_equal(pairs);
	return pairs_share(pairs, volume) ?: count_shared(dedup, pairs);
}

static int sweep(struct dedup *dedup, struct selection *selection, bool fresh)
{
	dedup->fresh = fresh;
	dedup->last_copy.ino = 0;
	dedup->index.originals = (struct page_map){ .db = selection->db };
	page_scan_begin(&dedup->scan, selection);

	int err = workers_run(&dedup->workers);
	page_scan_end(&dedup->scan);
	return err ? err : volume_sync(dedup->job->volume);
}

static int scan_part(struct dedup *dedup, struct selection *selection)
{
	if (page_index_init(&dedup->index, dedup->index_pages))
		return -ENOMEM;

	/*
	 * Index the optimized pages first. They then become the originals, and
	 * need not be rewritten.
	 */
	int err = sweep(dedup, selection, false);
	if (!err)
		err = sweep(dedup, selection, true);
	page_index_release(&dedup->index);
	return err;
}

int dedup_run(struct selection *selection, size_t index_pages,
	      struct dedup_totals *out)
{
	uint64_t pages = selection->chosen_pages;
	uint64_t parts = pages / index_pages + 1;
	struct dedup dedup = {
		.workers = { .lock = PTHREAD_MUTEX_INITIALIZER,
			     .batch_bytes = sizeof(struct page_pairs),
			     .gather = gather,
			     .work = share_equal },
		.job = selection->job,
		.index_pages = MIN(pages, index_pages),
		.parts = parts,
		.scans = MIN(parts, SCANS_MAX),
	};
	/*
	 * If there are too many partitions to scan, start at another one each
	 * time, so that repeated commands cover them all.
	 */
	uint64_t first_part = parts > SCANS_MAX ? monotonic_ns() : 0;
	int err = 0;

	job_begin_step(&dedup.job->progress, "sharing", pages * PAGE_BYTES);
	for (uint64_t scan = 0; !err && scan < dedup.scans; scan++) {
		dedup.part = (first_part + scan) % parts;
		err = scan_part(&dedup, selection);
	}
	bitset_clear(&dedup.counted);
	*out = dedup.totals;
	return err;
}
