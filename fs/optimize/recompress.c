/*
 * The work goes in rounds, each ended by a commit. That bounds what must be
 * remembered, and how much disk the old and the new pages take together.
 */
#include "fs/optimize/recompress.h"

#include "base/thread.h"
#include "fs/optimize/frames.h"
#include "fs/optimize/workers.h"

#define ROUND_BYTES_PER_CORE (64 * MIB)
#define ROUND_BYTES_MIN (4 * MIB)

enum { ROUND_RECLAIM_STEPS = 16 };

struct recompress {
	struct workers workers;
	struct job *job;
	struct page_scan scan;
	struct sharers sharers;
	bool finished;
	/* Of this round. */
	int64_t bytes_left;
	struct bitset taken; /* shared pages, which are met more than once */
	struct kept_pages kept;
	struct recompress_totals totals;
};

/* Frames of one level. A device takes many at once, and the CPU one. */
struct batch {
	int level;
	size_t count;
	struct frame frames[FRAMES_AT_ONCE_MAX];
};

/* Returns 1 if this round should rewrite the page. */
static int take(struct recompress *work, const struct mapped_page *page)
{
	int level = work->scan.level;

	if (level == LEVEL_PAGED ? page->info.codec != CODEC_ZSTD
				 : page->effort >= level)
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

	int left_out =
		selection_shares_left_out(work->scan.selection, page->ref);
	return left_out ? MIN(left_out, 0) : 1;
}

/* Returns 1 if the batch may take another frame after this one. */
static int gather_frame(struct recompress *work, struct batch *batch)
{
	struct frame *frame = &batch->frames[batch->count];

	for (frame->count = 0; frame->count < RUN_PAGES;) {
		struct mapped_page *page = &frame->pages[frame->count];
		int found = page_scan_next(&work->scan, page);

		work->finished = !found;
		if (found <= 0)
			return found;
		if (!batch->count && !frame->count)
			batch->level = work->scan.level;

		/*
		 * A large file starts a frame of its own. The kernel's reads of
		 * 128 KiB then line up with the frames.
		 */
		bool starts_frame = frame->count && !page->slot.page &&
				    work->scan.end_page >= SEGMENT_PAGES;
		bool is_same_level = work->scan.level == batch->level;
		if (starts_frame || !is_same_level) {
			page_scan_put_back(&work->scan, page);
			return is_same_level;
		}
		work->job->progress.done_bytes += PAGE_BYTES;
		found = take(work, page);
		if (found < 0)
			return found;
		frame->count += found;
	}
	return 1;
}

static bool has_room(struct recompress *work, const struct batch *batch)
{
	if (!batch->count)
		return true;
	return batch->level != LEVEL_PAGED &&
	       batch->count < frames_at_once(work->job->volume, batch->level);
}

static int gather(struct workers *workers, void *arg)
{
	struct recompress *work =
		CONTAINER_OF(workers, struct recompress, workers);
	struct batch *batch = arg;
	int more = 1;

	for (batch->count = 0;
	     more > 0 && work->bytes_left > 0 && has_room(work, batch);) {
		more = gather_frame(work, batch);
		batch->count += batch->frames[batch->count].count > 0;
		work->bytes_left -= RUN_BYTES;
	}
	return more < 0 ? more : batch->count > 0;
}

/* Reads the pages, and drops from the frame those that are damaged or gone. */
static int read_pages(struct recompress *work, struct frame *frame)
{
	struct page_ref refs[RUN_PAGES] = { 0 };

	for (unsigned i = 0; i < frame->count; i++)
		refs[i] = frame->pages[i].ref;

	int err = volume_read_refs(work->job->volume, refs, frame->count,
				   CODEC_URGENT, frame->plain, frame->results);
	if (err)
		return err;

	unsigned damaged = frame_drop_unread(frame);
	frame_note_damage(work->job->volume, frame);
	pthread_mutex_lock(&work->workers.lock);
	work->totals.damaged_pages += damaged;
	pthread_mutex_unlock(&work->workers.lock);
	return 0;
}

static int install(struct recompress *work, struct frame *frame, int level)
{
	struct frame_totals totals = { 0 };
	int err = frame->err ?: frame_install(frame, &work->sharers, &totals);

	pthread_mutex_lock(&work->workers.lock);
	if (frame->err == -ENOSPC)
		err = kept_pages_add(&work->kept, frame, level);
	work->totals.pages += totals.pages;
	work->totals.saved_bytes += totals.saved_bytes;
	pthread_mutex_unlock(&work->workers.lock);
	return err;
}

static int rewrite_batch(struct workers *workers, void *arg)
{
	struct recompress *work =
		CONTAINER_OF(workers, struct recompress, workers);
	struct volume *volume = work->job->volume;
	struct batch *batch = arg;
	const struct solid_options options =
		frames_options(volume, batch->level);
	int err = 0;

	for (size_t i = 0; !err && i < batch->count; i++)
		err = read_pages(work, &batch->frames[i]);
	if (err)
		return err;
	if (batch->level == LEVEL_PAGED)
		frame_encode_paged(volume, batch->frames);
	else
		frames_encode(volume_codec(volume), &options, batch->frames,
			      batch->count);
	for (size_t i = 0; !err && i < batch->count; i++)
		err = install(work, &batch->frames[i], batch->level);
	return err;
}

static int record_effort(struct meta *meta, void *kept)
{
	return meta_begin(meta)
		       ?: meta_commit(meta, kept_pages_record(
						    kept, meta_writer(meta)));
}

static int end_round(struct recompress *work)
{
	struct volume *volume = work->job->volume;
	int err = volume_sync(volume);

	if (!err && work->kept.any)
		err = volume_with_meta(volume, record_effort, &work->kept);
	kept_pages_clear(&work->kept);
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

int recompress_run(struct selection *selection, struct recompress_totals *out)
{
	struct recompress work = {
		.workers = { .lock = PTHREAD_MUTEX_INITIALIZER,
			     .batch_bytes = sizeof(struct batch),
			     .gather = gather,
			     .work = rewrite_batch },
		.job = selection->job,
		.sharers = { .volume = selection->job->volume,
			     .db = selection->db,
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
