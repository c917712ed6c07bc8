#include "fs/store/solid_write.h"

#include <assert.h>
#include <string.h>

#include "base/util.h"

/* About what two more extents take in the database and its copy. */
enum { SPLIT_BYTES = 100 };

/* Notes the pages that would be `numeric` under codec=auto, and their size. */
static void find_numeric(struct solid_window *window,
			 const struct encode_page *pages, unsigned count)
{
	struct page_history history = { 0 };

	window->numeric = 0;
	window->numeric_bytes = 0;
	for (unsigned i = 0; i < count; i++) {
		struct page_info info = pages[i].info;

		if (i && pages[i].file != pages[i - 1].file)
			history = (struct page_history){ 0 };
		if (history.codec != CODEC_NUMERIC &&
		    !page_may_be_numeric(pages[i].plain, info.plain_bytes))
			continue;
		page_encode(pages[i].plain, CODECS_AUTO, &history, &info,
			    window->frame);
		if (info.codec == CODEC_NUMERIC) {
			window->numeric |= 1U << i;
			window->numeric_bytes += info.encoded_bytes;
		}
	}
}

/* Lays the pages of `mask` end to end, ready to be compressed. */
static struct solid_job take(struct solid_window *window,
			     const struct encode_page *pages, uint32_t mask)
{
	struct meta_run *run = &window->run;
	uint8_t *end = window->plain;

	window->taken = mask;
	*run = (struct meta_run){ 0 };
	for (; mask; mask &= mask - 1) {
		const struct encode_page *page = &pages[__builtin_ctz(mask)];

		run->pages[run->count++] = (struct page_info){
			.crc = page->info.crc,
			.plain_bytes = page->info.plain_bytes,
		};
		end = mempcpy(end, page->plain, page->info.plain_bytes);
	}
	return (struct solid_job){ .run = run,
				   .plain = window->plain,
				   .frame = window->frame };
}

/*
 * For a window in which only some pages are numeric. Compressing those alone
 * shows roughly what they would add to the frame. Leaving them out also splits
 * an extent at each stretch of them.
 */
static bool numeric_part_wins(struct solid_window *window,
			      const struct solid_options *options,
			      const struct encode_page *pages)
{
	struct solid_job trial = take(window, pages, window->numeric);
	uint32_t stretch_starts = window->numeric & ~(window->numeric << 1);
	size_t split_bytes = SPLIT_BYTES * __builtin_popcount(stretch_starts);

	solid_runs_encode(NULL, options, &trial, 1);
	return trial.err || window->numeric_bytes + split_bytes <
				    meta_run_bytes(trial.run, RUN_ALL);
}

/* Returns the pages to compress as one frame. */
static uint32_t choose_pages(struct solid_window *window,
			     const struct solid_options *options,
			     const struct encode_page *pages, unsigned count)
{
	uint32_t mask = run_mask(0, count);

	if (count < SOLID_WRITE_PAGES_MIN)
		return 0;
	find_numeric(window, pages, count);
	if (window->numeric && window->numeric != mask &&
	    numeric_part_wins(window, options, pages))
		mask &= ~window->numeric;
	return __builtin_popcount(mask) < SOLID_WRITE_PAGES_MIN ? 0 : mask;
}

static bool frame_pays(const struct solid_window *window)
{
	const struct meta_run *run = &window->run;
	size_t paged_bytes = window->taken == window->numeric
				     ? window->numeric_bytes
				     : solid_run_plain_at(run, run->count);

	return solid_saves_enough(meta_run_bytes(run, RUN_ALL), paged_bytes);
}

/*
 * Measuring each page's share of a frame costs half as much again as making the
 * frame. Files are deleted and listed by `stats` one by one, so a frame of
 * several files is measured now. One of a single file keeps even shares until
 * part of it dies, and reclaim then measures it.
 */
static int share_out(struct solid_window *window,
		     const struct encode_page *pages)
{
	unsigned first = __builtin_ctz(window->taken);
	unsigned last = RUN_PAGES - 1 - __builtin_clz(window->taken);

	if (pages[first].file == pages[last].file)
		return 0;
	return solid_run_share_out(&window->run, window->plain,
				   meta_run_bytes(&window->run, RUN_ALL));
}

void solid_write_encode(struct codec *codec,
			const struct solid_options *options,
			const struct encode_page *pages, size_t count,
			struct solid_window *windows)
{
	struct solid_options format_1 = *options;
	struct solid_job jobs[SOLID_WRITE_WINDOWS_MAX];
	size_t window_count = howmany(count, RUN_PAGES), job_count = 0;

	assert(window_count <= SOLID_WRITE_WINDOWS_MAX);
	format_1.features = 0;
	format_1.even_shares = true;
	for (size_t i = 0; i < window_count; i++) {
		const struct encode_page *own = pages + i * RUN_PAGES;
		uint32_t mask = choose_pages(
			&windows[i], &format_1, own,
			MIN(count - i * RUN_PAGES, (size_t)RUN_PAGES));

		jobs[job_count] = take(&windows[i], own, mask);
		job_count += mask != 0;
	}
	solid_runs_encode(codec, &format_1, jobs, job_count);
	for (size_t i = 0; i < job_count; i++) {
		struct solid_window *window =
			CONTAINER_OF(jobs[i].run, struct solid_window, run);

		if (jobs[i].err || !frame_pays(window) ||
		    share_out(window, pages + (window - windows) * RUN_PAGES))
			window->taken = 0;
	}
}
