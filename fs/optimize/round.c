#include "fs/optimize/round.h"

#include "fs/optimize/idle_worker.h"
#include "fs/optimize/linked_packs.h"

/*
 * A new page takes room before the old one is returned. This much is always
 * left to the programs that write, and it covers one more step of a pack.
 */
#define FREE_BYTES_MIN (8 * MIB)

enum {
	/*
	 * The index takes 5 MiB for these 1 GiB of pages, and then starts anew.
	 */
	RECENT_PAGES = 1 << 18,
	/*
	 * At level 9 that is about 10 ms of work between two chances to rest.
	 */
	FRAMES_PER_STEP = 4,
	LOOKUPS_PER_STEP = 1024,
};

struct round {
	struct run_survey *survey;
	struct page_index *recent;
	struct round_totals *totals;
	struct idle_worker *worker;
	struct linked_pages linked;
	size_t next; /* among the survey's ready pages */
};

static const struct ready_page *next_page(const struct round *round)
{
	const struct array *ready = &round->survey->ready;

	return round->next < ready->count
		       ? (const struct ready_page *)ready->items + round->next
		       : NULL;
}

int round_check_room(struct volume *volume, uint64_t bytes)
{
	struct statvfs space;
	int err = volume_statfs(volume, &space);

	/* A host that gives no size is taken to have room. */
	if (!err && space.f_blocks &&
	    space.f_bavail * space.f_frsize + rewrite_spare_bytes(volume) <
		    bytes)
		return -ENOSPC;
	return err;
}

static int begin_step(struct round *round)
{
	struct run_survey *survey = round->survey;
	struct volume_policies policies;
	int err = pace_step(survey->pace);

	if (err)
		return err;
	/* A file of this survey may have been set to "never solid" since. */
	volume_get_policies(survey->volume, &policies);
	if (policies.changes != survey->policies->changes)
		return -EAGAIN;
	return round_check_room(survey->volume, FREE_BYTES_MIN);
}

/* A snapshot may have been taken since the survey. */
static int is_linked(struct round *round, const struct mapped_page *page)
{
	struct run_survey *survey = round->survey;
	int linked =
		linked_skip(&round->linked, survey->volume, survey->db, page);

	survey->has_blocked |= linked > 0;
	return linked;
}

static int gather_pairs(struct round *round, struct page_pairs *pairs)
{
	size_t end = round->next + LOOKUPS_PER_STEP;

	for (pairs->count = 0;
	     next_page(round) && round->next < end && pairs->count < PAIRS_MAX;
	     round->next++) {
		const struct mapped_page *copy = &next_page(round)->page;
		struct mapped_page *original = &pairs->originals[pairs->count];
		int found = page_index_look_up(round->recent, copy, original);

		if (found < 0 && found != -EIO)
			return found;
		/* Its other files would keep a shared copy alive. */
		if (found <= 0 || copy->shared ||
		    !pair_is_promising(copy, original))
			continue;

		int linked = is_linked(round, copy);
		if (linked < 0)
			return linked;
		if (!linked)
			pairs->copies[pairs->count++] = *copy;
	}
	return 0;
}

static int share_some(struct round *round)
{
	struct page_pairs *pairs = idle_worker_pairs(round->worker);
	int err = gather_pairs(round, pairs);

	if (err || !pairs->count)
		return err;
	err = idle_worker_compare(round->worker);
	if (err)
		return err;
	err = pairs_share(pairs, round->survey->volume);
	for (size_t i = 0; i < pairs->count; i++) {
		uint32_t bytes = pairs->copies[i].info.encoded_bytes;

		round->totals->saved_bytes += bytes;
		round->totals->replaced_bytes += bytes;
	}
	return err;
}

static int share(struct round *round)
{
	struct run_survey *survey = round->survey;
	struct page_index *recent = round->recent;
	uint64_t saved_before = round->totals->saved_bytes;
	int err = 0;

	if (recent->used + survey->ready.count > RECENT_PAGES)
		page_index_release(recent);
	if (!recent->entries)
		err = page_index_init(recent, RECENT_PAGES);
	recent->originals = (struct page_map){ .db = survey->db };
	for (round->next = 0; !err && next_page(round);)
		err = begin_step(round) ?: share_some(round);
	if (err || round->totals->saved_bytes == saved_before)
		return err;

	/* Recompressing must know every file that now shares a page. */
	return volume_sync(survey->volume) ?: run_survey_make(survey);
}

/*
 * The kernel reads a large file in aligned steps of 128 KiB, so a frame starts
 * with such a step wherever all of its pages are here.
 */
static bool starts_frame(const struct round *round)
{
	const struct ready_page *first = next_page(round);
	struct page_slot slot = first->page.slot;

	if (!first->is_in_large_file || slot.page % RUN_PAGES ||
	    round->next + RUN_PAGES > round->survey->ready.count)
		return false;

	struct page_slot last = first[RUN_PAGES - 1].page.slot;
	return last.ino == slot.ino && last.page == slot.page + RUN_PAGES - 1;
}

static bool has_page_at(const struct round *round, int level)
{
	return next_page(round) && next_page(round)->level == level;
}

static int gather_frame(struct round *round, struct frame *frame, int level)
{
	for (frame->count = 0;
	     frame->count < RUN_PAGES && has_page_at(round, level);
	     round->next++) {
		const struct mapped_page *page = &next_page(round)->page;

		if (frame->count && starts_frame(round))
			break;

		int linked = is_linked(round, page);
		if (linked < 0)
			return linked;
		if (!linked)
			frame->pages[frame->count++] = *page;
	}
	return 0;
}

/*
 * A device is driven from this thread, because that takes the volume's locks.
 */
static int encode(struct round *round, size_t count, int level, bool on_device)
{
	struct volume *volume = round->survey->volume;
	const struct solid_options options = frames_options(volume, level);
	int damaged = idle_worker_read_frames(round->worker, count,
					      on_device ? NULL : &options);

	if (damaged < 0)
		return damaged;
	volume_count_findings(volume, damaged);
	for (size_t i = 0; i < count; i++)
		frame_note_damage(volume,
				  &idle_worker_frames(round->worker)[i]);
	if (on_device)
		frames_encode(volume_codec(volume), &options,
			      idle_worker_frames(round->worker), count);
	return 0;
}

static int install(struct round *round, struct frame *frame, int level)
{
	struct run_survey *survey = round->survey;
	struct sharers sharers = { .volume = survey->volume,
				   .db = survey->db,
				   .pace = survey->pace };
	struct frame_totals totals = { 0 };

	if (frame->err == -ENOSPC)
		return kept_pages_add(&round->totals->kept, frame, level);
	if (frame->err)
		return frame->err;

	int err = frame_install(frame, &sharers, &totals);
	round->totals->saved_bytes += MAX(totals.saved_bytes, 0);
	for (unsigned i = 0; totals.pages && i < frame->count; i++)
		round->totals->replaced_bytes +=
			frame->pages[i].info.encoded_bytes;
	return err;
}

static int recompress_some(struct round *round)
{
	struct frame *frames = idle_worker_frames(round->worker);
	int level = next_page(round)->level, err = 0;
	size_t device_frames = frames_at_once(round->survey->volume, level);
	size_t most = MAX(device_frames, (size_t)FRAMES_PER_STEP), count = 0;

	while (!err && count < most && has_page_at(round, level))
		err = gather_frame(round, &frames[count++], level);
	if (!err)
		err = encode(round, count, level, device_frames > 1);
	for (size_t i = 0; !err && i < count; i++)
		err = install(round, &frames[i], level);
	return err;
}

int round_run(struct run_survey *survey, struct page_index *recent,
	      struct round_totals *totals)
{
	struct round round = { survey, recent, .totals = totals };
	int err = idle_worker_start(volume_store(survey->volume), survey->db,
				    &survey->pace->stop, &round.worker);

	if (!err)
		err = share(&round);
	for (round.next = 0; !err && next_page(&round);)
		err = begin_step(&round) ?: recompress_some(&round);
	idle_worker_end(round.worker);
	linked_release(&round.linked);
	return err;
}
