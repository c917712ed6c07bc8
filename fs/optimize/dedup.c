/*
 * An index maps each checksum to the first page that was found with it. If the
 * index cannot hold every page, the checksums are divided into partitions, and
 * each scan indexes one partition. A match is followed through the pages after
 * it, whatever their partitions are. So the first scan finds nearly all of a
 * long copy, and shares it in one piece.
 */
#include "fs/optimize/dedup.h"

#include <stdlib.h>
#include <string.h>

#include "cpu_ref/page.h"
#include "fs/optimize/workers.h"

enum {
	SCANS_MAX = 16,
	BATCH_PAGES = 64,
	/* Below this a page costs less than the extents that would share it. */
	WORTH_SHARING_BYTES = 128,
};

struct __attribute__((packed)) entry {
	uint32_t key;
	uint32_t page_low;
	uint64_t ino : 56, page_high : 8; /* no inode is 0 */
};

struct dedup {
	struct workers workers;
	struct job *job;
	struct page_scan scan;
	struct page_map originals;
	struct entry *index;
	size_t index_slots, index_used;
	uint64_t parts, part, scans;
	bool fresh; /* whether this sweep is of pages not optimized before */
	struct page_slot last_copy, last_original;
	struct bitset counted; /* shared pages that are in the totals */
	struct dedup_totals totals;
};

struct batch {
	size_t count;
	struct mapped_page copies[BATCH_PAGES], originals[BATCH_PAGES];
	uint8_t plain[2 * BATCH_PAGES][PAGE_BYTES];
};

static uint32_t key_of(const struct page_info *info)
{
	return info->crc ^ info->plain_bytes;
}

/* The entry for `key`, or the empty one where it belongs. */
static struct entry *find_entry(struct dedup *dedup, uint32_t key)
{
	size_t at = (uint64_t)key * dedup->index_slots >> 32;

	while (dedup->index[at].ino && dedup->index[at].key != key)
		at = (at + 1) % dedup->index_slots;
	return &dedup->index[at];
}

static void set_entry(struct dedup *dedup, struct entry *entry,
		      const struct mapped_page *page)
{
	/* Files may have grown since the index was sized. */
	if (!entry->ino && dedup->index_used + 1 >= dedup->index_slots / 8 * 7)
		return;
	dedup->index_used += !entry->ino;
	*entry = (struct entry){ .key = key_of(&page->info),
				 .page_low = (uint32_t)page->slot.page,
				 .page_high = page->slot.page >> 32,
				 .ino = page->slot.ino };
}

/* Returns 1 if the page in `slot` has the checksum and the size of `copy`. */
static int find_alike(struct dedup *dedup, struct page_slot slot,
		      const struct mapped_page *copy, struct mapped_page *out)
{
	int found = page_map_find(&dedup->originals, slot, slot.page + 1, out);

	if (found <= 0)
		return found;
	return out->info.crc == copy->info.crc &&
	       out->info.plain_bytes == copy->info.plain_bytes;
}

static int look_up(struct dedup *dedup, const struct mapped_page *copy,
		   struct mapped_page *out)
{
	struct entry *entry = find_entry(dedup, key_of(&copy->info));
	struct page_slot slot = { entry->ino, (uint64_t)entry->page_high << 32 |
						      entry->page_low };
	int found = slot.ino ? find_alike(dedup, slot, copy, out) : 0;

	if (!found)
		set_entry(dedup, entry, copy);
	return found;
}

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
	return find_alike(dedup, slot, copy, out);
}

static bool is_worth_sharing(const struct page_info *info)
{
	return info->encoded_bytes >= WORTH_SHARING_BYTES ||
	       info->plain_bytes < PAGE_BYTES;
}

/*
 * Earlier releases divided a frame evenly among its pages, so the encoded size
 * of a solid page may overstate it. Encode such a page alone to see what it
 * takes.
 */
static bool is_worth_sharing_alone(struct page_info info, const uint8_t *plain)
{
	uint8_t encoded[PAGE_BYTES];

	if (info.codec == CODEC_ZSTD)
		page_encode(plain, CODECS_AUTO, &(struct page_history){ 0 },
			    &info, encoded);
	return is_worth_sharing(&info);
}

/* Returns 1 if `copy` may be the same as another stored page. */
static int find_original(struct dedup *dedup, const struct mapped_page *copy,
			 struct mapped_page *out)
{
	bool in_part = key_of(&copy->info) % dedup->parts == dedup->part;
	int found = in_part ? look_up(dedup, copy, out)
			    : follow_match(dedup, copy, out);

	if (found <= 0)
		return found;
	dedup->last_copy = copy->slot;
	dedup->last_original = out->slot;
	if (page_ref_number(out->ref) == page_ref_number(copy->ref) ||
	    !is_worth_sharing(&copy->info))
		return 0;

	int skipped = selection_skips(dedup->scan.selection, copy);
	return skipped ? MIN(skipped, 0) : 1;
}

static int gather(struct workers *workers, void *arg)
{
	struct dedup *dedup = CONTAINER_OF(workers, struct dedup, workers);
	struct batch *batch = arg;

	for (batch->count = 0; batch->count < BATCH_PAGES;) {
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

static int count_swaps(struct dedup *dedup, const struct batch *batch,
		       const struct page_swap *swaps, const size_t *pairs,
		       size_t count)
{
	int is_new = 0;

	pthread_mutex_lock(&dedup->workers.lock);
	for (size_t i = 0; is_new >= 0 && i < count; i++) {
		const struct mapped_page *copy = &batch->copies[pairs[i]];

		if (!swaps[i].done)
			continue;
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
	struct batch *batch = arg;
	struct page_ref refs[2 * BATCH_PAGES] = { 0 };
	struct page_result results[2 * BATCH_PAGES];
	struct page_swap swaps[BATCH_PAGES];
	size_t pairs[BATCH_PAGES], count = batch->count, equal = 0;

	for (size_t i = 0; i < count; i++) {
		refs[i] = batch->copies[i].ref;
		refs[count + i] = batch->originals[i].ref;
	}

	int err = volume_read_refs(dedup->job->volume, refs, 2 * count,
				   CODEC_URGENT, *batch->plain, results);
	if (err)
		return err;
	for (size_t i = 0; i < count; i++) {
		if (results[i].err || results[count + i].err ||
		    memcmp(batch->plain[i], batch->plain[count + i],
			   PAGE_BYTES) != 0 ||
		    !is_worth_sharing_alone(batch->copies[i].info,
					    batch->plain[i]))
			continue;
		pairs[equal] = i;
		swaps[equal++] = (struct page_swap){
			.slot = batch->copies[i].slot,
			.from = refs[i],
			.to = refs[count + i],
			.witness = batch->originals[i].slot,
		};
	}
	err = rewrite_share(dedup->job->volume, swaps, equal);
	return err ? err : count_swaps(dedup, batch, swaps, pairs, equal);
}

static int sweep(struct dedup *dedup, struct selection *selection, bool fresh)
{
	dedup->fresh = fresh;
	dedup->last_copy.ino = 0;
	dedup->originals = (struct page_map){ .db = selection->db };
	page_scan_begin(&dedup->scan, selection);

	int err = workers_run(&dedup->workers);
	page_scan_end(&dedup->scan);
	return err ? err : volume_sync(dedup->job->volume);
}

static int scan_part(struct dedup *dedup, struct selection *selection)
{
	dedup->index_used = 0;
	dedup->index = calloc(dedup->index_slots, sizeof(*dedup->index));
	if (!dedup->index)
		return -ENOMEM;

	/*
	 * Index the optimized pages first. They then become the originals, and
	 * need not be rewritten.
	 */
	int err = sweep(dedup, selection, false);
	if (!err)
		err = sweep(dedup, selection, true);
	free(dedup->index);
	return err;
}

int dedup_run(struct selection *selection, size_t index_pages,
	      struct dedup_totals *out)
{
	uint64_t pages = selection->chosen_pages;
	uint64_t parts = pages / index_pages + 1;
	struct dedup dedup = {
		.workers = { .lock = PTHREAD_MUTEX_INITIALIZER,
			     .batch_bytes = sizeof(struct batch),
			     .gather = gather,
			     .work = share_equal },
		.job = selection->job,
		.index_slots = MIN(pages, index_pages) / 3 * 4 + 64,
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
