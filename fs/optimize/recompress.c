/*
 * The work goes in rounds, each ended by a commit. That bounds what must be
 * remembered, and how much disk the old and the new pages take together.
 */
#include "fs/optimize/recompress.h"

#include <string.h>

#include "base/thread.h"
#include "fs/optimize/sharers.h"
#include "fs/optimize/workers.h"
#include "fs/store/solid_run.h"
#include "meta/search.h"

#define ROUND_BYTES_PER_CORE (64 * MIB)
#define ROUND_BYTES_MIN (4 * MIB)

enum { ROUND_RECLAIM_STEPS = 16 };

/*
 * A solid run makes random reads slower and loses more to damage, so it must
 * save at least this much.
 */
enum { GAIN_PERCENT_MIN = 1 };

struct recompress {
	struct workers workers;
	struct job *job;
	int level;
	struct page_scan scan;
	struct sharers sharers;
	bool finished;
	/* Of this round. */
	int64_t bytes_left;
	struct bitset taken; /* shared pages, which are met more than once */
	struct bitset kept;  /* pages that a frame would not shrink */
	struct recompress_totals totals;
};

struct batch {
	unsigned count;
	struct mapped_page pages[RUN_PAGES];
	struct meta_run run;
	uint8_t plain[RUN_BYTES], encoded[RUN_BYTES];
};

/* Returns 1 if this round should rewrite the page. */
static int take(struct recompress *work, const struct mapped_page *page)
{
	if (work->level == LEVEL_PAGED ? page->info.codec != CODEC_ZSTD
				       : page->effort >= work->level)
		return 0;

	int skipped = selection_skips(work->scan.selection, page);
	if (skipped)
		return MIN(skipped, 0);
	if (!page->shared)
		return 1;

	/*
	 * Check this first. Looking at the sharers takes one step for each of
	 * them, so it must not be repeated for each.
	 */
	int is_new = bitset_add(&work->taken, page_ref_number(page->ref));
	if (is_new <= 0)
		return is_new;

	int left_out = sharers_any_left_out(&work->sharers, page->ref);
	return left_out ? MIN(left_out, 0) : 1;
}

static int gather(struct workers *workers, void *arg)
{
	struct recompress *work =
		CONTAINER_OF(workers, struct recompress, workers);
	struct batch *batch = arg;

	if (work->bytes_left <= 0)
		return 0;
	for (batch->count = 0; batch->count < RUN_PAGES;) {
		struct mapped_page *page = &batch->pages[batch->count];
		int found = page_scan_next(&work->scan, page);

		work->finished = !found;
		if (found <= 0)
			return found ? found : batch->count > 0;
		/*
		 * A large file starts a frame of its own. The kernel's reads of
		 * 128 KiB then line up with the frames.
		 */
		if (batch->count && !page->slot.page &&
		    work->scan.end_page >= SEGMENT_PAGES) {
			page_scan_put_back(&work->scan, page);
			break;
		}
		work->job->progress.done_bytes += PAGE_BYTES;
		found = take(work, page);
		if (found < 0)
			return found;
		batch->count += found;
	}
	work->bytes_left -= RUN_BYTES;
	return 1;
}

/* Reads the pages, and drops from the batch those that are damaged or gone. */
static int read_pages(struct recompress *work, struct batch *batch)
{
	struct page_ref refs[RUN_PAGES] = { 0 };
	struct page_result results[RUN_PAGES];
	unsigned sound = 0, damaged = 0;

	for (unsigned i = 0; i < batch->count; i++)
		refs[i] = batch->pages[i].ref;

	int err = volume_read_refs(work->job->volume, refs, batch->count,
				   CODEC_URGENT, batch->plain, results);
	if (err)
		return err;
	for (unsigned i = 0; i < batch->count; i++) {
		damaged += results[i].err == -EIO;
		if (results[i].err)
			continue;
		memmove(batch->plain + sound * PAGE_BYTES,
			batch->plain + i * PAGE_BYTES, PAGE_BYTES);
		batch->pages[sound] = batch->pages[i];
		batch->pages[sound++].info = results[i].info;
	}
	batch->count = sound;
	pthread_mutex_lock(&work->workers.lock);
	work->totals.damaged_pages += damaged;
	pthread_mutex_unlock(&work->workers.lock);
	return 0;
}

static void encode_paged(struct volume *volume, struct batch *batch)
{
	struct encode_page pages[RUN_PAGES];

	for (unsigned i = 0; i < batch->count; i++)
		pages[i] = (struct encode_page){
			.plain = batch->plain + i * PAGE_BYTES,
			.file = batch->pages[i].slot.ino,
			.info = batch->run.pages[i],
		};
	rewrite_encode(volume, pages, batch->count, batch->encoded);
	for (unsigned i = 0; i < batch->count; i++)
		batch->run.pages[i] = pages[i].info;
}

/* Returns -ENOSPC if the frame would not save enough. */
static int encode_solid(struct volume *volume, struct batch *batch, int level)
{
	size_t plain_bytes = 0, old_bytes = 0;

	for (unsigned i = 0; i < batch->count; i++) {
		const struct page_info *info = &batch->pages[i].info;

		memmove(batch->plain + plain_bytes,
			batch->plain + i * PAGE_BYTES, info->plain_bytes);
		plain_bytes += info->plain_bytes;
		old_bytes += info->encoded_bytes;
	}

	const struct solid_options options = {
		.level = level,
		.features = volume_store(volume)->label.identity.incompatible,
	};
	struct solid_job job = { &batch->run, batch->plain, batch->encoded, 0 };

	solid_runs_encode(NULL, &options, &job, 1);

	int err = job.err;
	if (!err && meta_run_bytes(&batch->run, RUN_ALL) * 100 >
			    old_bytes * (100 - GAIN_PERCENT_MIN))
		return -ENOSPC;
	return err;
}

static int keep(struct recompress *work, const struct batch *batch)
{
	int is_new = 0;

	pthread_mutex_lock(&work->workers.lock);
	for (unsigned i = 0; is_new >= 0 && i < batch->count; i++)
		is_new = bitset_add(&work->kept,
				    page_ref_number(batch->pages[i].ref));
	pthread_mutex_unlock(&work->workers.lock);
	return MIN(is_new, 0);
}

static int install(struct recompress *work, struct batch *batch)
{
	struct page_swap swaps[RUN_PAGES], shared[RUN_PAGES];
	size_t shared_count = 0;

	for (unsigned i = 0; i < batch->count; i++)
		swaps[i] = (struct page_swap){ .slot = batch->pages[i].slot,
					       .from = batch->pages[i].ref };

	int err = rewrite_add_run(work->job->volume, &batch->run,
				  batch->encoded, swaps);
	if (err)
		return err;
	pthread_mutex_lock(&work->workers.lock);
	for (unsigned i = 0; i < batch->count; i++) {
		if (!swaps[i].done)
			continue;
		work->totals.pages++;
		work->totals.saved_bytes += batch->pages[i].info.encoded_bytes -
					    batch->run.pages[i].encoded_bytes;
		if (batch->pages[i].shared)
			shared[shared_count++] = swaps[i];
	}
	pthread_mutex_unlock(&work->workers.lock);
	return sharers_follow(&work->sharers, shared, shared_count);
}

static int rewrite_batch(struct workers *workers, void *arg)
{
	struct recompress *work =
		CONTAINER_OF(workers, struct recompress, workers);
	struct batch *batch = arg;
	int err = read_pages(work, batch);

	if (err || !batch->count)
		return err;
	batch->run = (struct meta_run){ .count = batch->count };
	for (unsigned i = 0; i < batch->count; i++)
		batch->run.pages[i] = (struct page_info){
			.crc = batch->pages[i].info.crc,
			.plain_bytes = batch->pages[i].info.plain_bytes,
		};
	if (work->level == LEVEL_PAGED)
		encode_paged(work->job->volume, batch);
	else
		err = encode_solid(work->job->volume, batch, work->level);
	if (err)
		return err == -ENOSPC ? keep(work, batch) : err;
	return install(work, batch);
}

/*
 * Records the level in the runs that did not shrink, so that they are not tried
 * at that level again.
 */
static int record_effort(struct meta *meta, void *arg)
{
	struct recompress *work = arg;
	uint32_t pages;
	int err = meta_begin(meta);

	if (err)
		return err;
	for (uint64_t run = 0;
	     !err && (pages = bitset_next_word(&work->kept, &run)); run++)
		err = meta_run_note_effort(meta_writer(meta), run, pages,
					   work->level);
	return meta_commit(meta, err);
}

static int end_round(struct recompress *work)
{
	struct volume *volume = work->job->volume;
	int err = volume_sync(volume);

	if (!err && bitset_next_word(&work->kept, &(uint64_t){ 0 }))
		err = volume_with_meta(volume, record_effort, work);
	bitset_clear(&work->kept);
	bitset_clear(&work->taken);
	return err;
}

/* On a nearly full disk, rounds are short and space comes back first. */
static int begin_round(struct recompress *work)
{
	int64_t wanted_bytes = ROUND_BYTES_PER_CORE * thread_cpu_count();
	struct volume *volume = work->job->volume;
	int more = 1;

	for (int step = 0; more > 0 && step < ROUND_RECLAIM_STEPS; step++) {
		struct statvfs space;
		int err = volume_statfs(volume, &space);

		if (err)
			return err;

		int64_t spare_bytes = space.f_bavail * space.f_frsize / 4;
		work->bytes_left =
			MAX(MIN(spare_bytes, wanted_bytes), ROUND_BYTES_MIN);
		more = spare_bytes < wanted_bytes
			       ? job_reclaim(
					 work->job,
					 work->scan.selection->linked.rewrite)
			       : 0;
	}
	return MIN(more, 0);
}

static int run_round(struct recompress *work)
{
	int err = begin_round(work);

	if (!err)
		err = workers_run(&work->workers);

	int end_err = end_round(work);
	return err ? err : end_err;
}

int recompress_run(struct selection *selection, int level,
		   struct recompress_totals *out)
{
	struct recompress work = {
		.workers = { .lock = PTHREAD_MUTEX_INITIALIZER,
			     .batch_bytes = sizeof(struct batch),
			     .gather = gather,
			     .work = rewrite_batch },
		.job = selection->job,
		.level = level,
		.sharers = { .selection = selection,
			     .lock = &work.workers.lock },
	};
	int err = 0;

	job_begin_step(&work.job->progress, "compressing",
		       selection->chosen_pages * PAGE_BYTES);
	page_scan_begin(&work.scan, selection);
	while (!err && !work.finished)
		err = run_round(&work);
	page_scan_end(&work.scan);
	*out = work.totals;
	return err;
}
