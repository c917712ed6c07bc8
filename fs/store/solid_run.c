#include "fs/store/solid_run.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "cpu_ref/solid.h"

enum { SKIPPABLE_MAGIC = 0x184D2A50 };

uint32_t solid_run_plain_at(const struct meta_run *run, unsigned index)
{
	uint32_t at = 0;

	for (unsigned i = 0; i < index; i++)
		at += run->pages[i].plain_bytes;
	return at;
}

/*
 * Every page needs a share of at least one byte. So a frame with fewer bytes
 * than pages is padded with a skippable frame.
 */
static size_t pad(uint8_t *frame, size_t size, size_t pages)
{
	const uint32_t header[] = { htole32(SKIPPABLE_MAGIC), htole32(pages) };

	if (size >= pages)
		return size;
	memcpy(frame + size, header, sizeof(header));
	memset(frame + size + sizeof(header), 0, pages);
	return size + sizeof(header) + pages;
}

static unsigned count_pages(const struct meta_run *run)
{
	unsigned pages = 0;

	for (unsigned i = 0; i < run->count; i++)
		pages += run->pages[i].plain_bytes != 0;
	return pages;
}

/*
 * The pages' weights do not add up to the frame's size, because the frame was
 * made at another level and with longer blocks. Each page takes a part of the
 * difference in proportion to this function. It is 0 for a page that does not
 * compress, since such a page takes the same space at any level.
 */
static int64_t flexibility(uint32_t weight, uint32_t plain_bytes)
{
	return plain_bytes ? weight * (plain_bytes - weight) / plain_bytes : 0;
}

/*
 * Pages are weighed without a filter. With one, even a page that zstd alone
 * cannot compress gets smaller, so every weight shrinks alike.
 */
static void scale_weights(uint32_t *weights, unsigned count,
			  uint32_t frame_bytes)
{
	uint64_t total = 0;

	for (unsigned i = 0; i < count; i++)
		total += weights[i];
	for (unsigned i = 0; i < count && total > frame_bytes; i++)
		weights[i] = weights[i] * (uint64_t)frame_bytes / total;
}

int solid_run_share_out(struct meta_run *run, const uint8_t *plain,
			uint32_t frame_bytes)
{
	uint32_t sizes[RUN_PAGES] = { 0 }, weights[RUN_PAGES];

	for (unsigned i = 0; i < run->count; i++)
		sizes[i] = run->pages[i].plain_bytes;

	int err = solid_weigh(plain, sizes, run->count, weights);
	if (err)
		return err;

	if (run->kind != RUN_SOLID)
		scale_weights(weights, run->count, frame_bytes);

	/* These five are sums over the pages that have no share yet. */
	int64_t left = frame_bytes, pages = count_pages(run);
	int64_t size = 0, weight = 0, flexible = 0;
	for (unsigned i = 0; i < run->count; i++) {
		weights[i] = MIN(weights[i], sizes[i]);
		size += sizes[i];
		weight += weights[i];
		flexible += flexibility(weights[i], sizes[i]);
	}
	for (unsigned i = 0; i < run->count; i++) {
		if (!sizes[i])
			continue;

		int64_t own = flexibility(weights[i], sizes[i]);
		int64_t share = weights[i] +
				(own ? (left - weight) * own / flexible : 0);

		size -= sizes[i];
		pages--;
		/* Every share, later ones too, is from 1 to the plain size. */
		share = MAX(share, MAX(1, left - size));
		share = MIN(share, MIN(sizes[i], left - pages));
		run->pages[i].encoded_bytes = share;
		left -= share;
		weight -= weights[i];
		flexible -= own;
	}
	return 0;
}

/* Gives each page one byte, and the rest in proportion to its other bytes. */
static void share_evenly(struct meta_run *run, uint32_t frame_bytes)
{
	unsigned pages = count_pages(run);
	uint64_t to_share = frame_bytes - pages;
	uint64_t weight = solid_run_plain_at(run, run->count) - pages;

	for (unsigned i = 0; i < run->count; i++) {
		if (!run->pages[i].plain_bytes)
			continue;

		uint64_t own = run->pages[i].plain_bytes - 1;
		uint64_t share = weight ? to_share * own / weight : 0;

		run->pages[i].encoded_bytes = 1 + share;
		to_share -= share;
		weight -= own;
	}
}

bool solid_run_has_even_shares(const struct meta_run *run)
{
	struct meta_run even = *run;

	share_evenly(&even, meta_run_bytes(run, RUN_ALL));
	for (unsigned i = 0; i < run->count; i++)
		if (run->pages[i].encoded_bytes != even.pages[i].encoded_bytes)
			return false;
	return true;
}

/* Fills in the job's row for its frame. A failure leaves the row as it was. */
static int describe(struct solid_job *job, const struct encode_run *encoded,
		    bool even_shares)
{
	size_t size = pad(job->frame, encoded->result.size, encoded->pages);
	struct meta_run run = *job->run;
	int err = 0;

	if (size > encoded->plain_bytes)
		return -ENOSPC;
	run.kind = encoded->result.kind;
	run.effort = MAX(run.effort, encoded->level);
	if (even_shares)
		share_evenly(&run, size);
	else
		err = solid_run_share_out(&run, job->plain, size);
	if (err)
		return err;
	for (unsigned i = 0; i < run.count; i++) {
		struct page_info *page = &run.pages[i];

		if (page->plain_bytes) {
			page->codec = CODEC_ZSTD;
			page->param = encoded->level;
		} else {
			*page = (struct page_info){ 0 };
		}
	}
	*job->run = run;
	return 0;
}

static void encode_batch(struct codec *codec,
			 const struct solid_options *options,
			 struct solid_job *jobs, size_t count)
{
	struct encode_run runs[CODEC_BATCH_RUNS_MAX] = { 0 };

	for (size_t i = 0; i < count; i++)
		runs[i] = (struct encode_run){
			.plain = jobs[i].plain,
			.plain_bytes = solid_run_plain_at(jobs[i].run,
							  jobs[i].run->count),
			.pages = count_pages(jobs[i].run),
			.out = jobs[i].frame,
		};
	codec_encode_runs(codec, options, runs, count);
	for (size_t i = 0; i < count; i++)
		jobs[i].err = runs[i].err
				      ?: describe(&jobs[i], &runs[i],
						  options->even_shares);
}

void solid_runs_encode(struct codec *codec, const struct solid_options *options,
		       struct solid_job *jobs, size_t count)
{
	for (size_t at = 0; at < count; at += CODEC_BATCH_RUNS_MAX)
		encode_batch(codec, options, jobs + at,
			     MIN(count - at, CODEC_BATCH_RUNS_MAX));
}
