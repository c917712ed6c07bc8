#include "fs/volume/batch.h"

#include <assert.h>
#include <stdlib.h>

#include "fs/volume/runs.h"

/* The pages of a batch that are to be encoded in the same way. */
struct group {
	size_t count;
	struct encode_page *pages;
	uint16_t members[CODEC_BATCH_PAGES_MAX]; /* their places in the batch */
};

static int compare_pages(const void *left, const void *right)
{
	const struct dirty_page *a = *(struct dirty_page *const *)left;
	const struct dirty_page *b = *(struct dirty_page *const *)right;

	if (a->ino != b->ino)
		return a->ino < b->ino ? -1 : 1;
	return (a->page > b->page) - (a->page < b->page);
}

static void group_add(struct group *group, const struct batch *batch, size_t at)
{
	const struct dirty_page *page = batch->pages[at];

	group->members[group->count] = at;
	group->pages[group->count++] = (struct encode_page){
		.plain = page->plain, .file = page->ino, .info = page->info
	};
}

/* Stores a run that holds the pages in `mask`, of those at `members`. */
static int append(struct volume *volume, struct batch *batch,
		  const struct meta_run *row, const uint8_t *bytes,
		  const uint16_t *members, uint32_t mask)
{
	assert(batch->run_count < BATCH_RUNS_MAX);

	int err =
		run_append(volume, row, bytes, &batch->runs[batch->run_count]);
	if (err)
		return err;
	for (unsigned index = 0; mask; index++, mask &= mask - 1)
		batch->places[members[__builtin_ctz(mask)]] =
			(struct batch_place){ true, index, batch->run_count };
	batch->run_count++;
	return 0;
}

/* The highest levels could take longer than a commit may. */
static int affordable_level(const struct volume *volume,
			    const struct batch *batch, int level)
{
	bool is_late = codec_serves_mount(volume->codec) &&
		       monotonic_ns() > batch->deadline_ns;

	return is_late ? MIN(level, POLICY_WRITE_LEVEL) : level;
}

/* Pages that do not suit a solid run are left for store_paged(). */
static int store_solid(struct volume *volume, struct batch *batch,
		       struct group *group, int level)
{
	struct solid_options options = { .urgency = batch->urgency,
					 .deadline_ns = batch->deadline_ns };
	size_t at_once = MIN(codec_batch_runs(volume->codec, level),
			     (size_t)SOLID_WRITE_WINDOWS_MAX);
	struct solid_window *windows = malloc(at_once * sizeof(*windows));
	int err = 0;

	if (!windows)
		return -ENOMEM;
	group->count = 0;
	for (size_t i = 0; i < batch->count; i++)
		if (batch->pages[i]->encoding.solid_level == level)
			group_add(group, batch, i);
	for (size_t at = 0; !err && at < group->count;) {
		size_t end = MIN(group->count, at + at_once * RUN_PAGES);

		options.level = affordable_level(volume, batch, level);
		solid_write_encode(volume->codec, &options, group->pages + at,
				   end - at, windows);
		for (const struct solid_window *window = windows;
		     !err && at < end; window++, at += RUN_PAGES)
			if (window->taken)
				err = append(volume, batch, &window->run,
					     window->frame, group->members + at,
					     window->taken);
	}
	free(windows);
	return err;
}

static int store_paged(struct volume *volume, struct batch *batch,
		       struct group *group, enum codec_set codecs)
{
	group->count = 0;
	for (size_t i = 0; i < batch->count; i++)
		if (!batch->places[i].is_stored &&
		    batch->pages[i]->encoding.codecs == codecs)
			group_add(group, batch, i);
	if (!group->count)
		return 0;

	uint8_t *encoded = malloc(group->count * PAGE_BYTES), *next = encoded;
	int err = 0;

	if (!encoded)
		return -ENOMEM;
	codec_encode_by(volume->codec, batch->deadline_ns, codecs, group->pages,
			group->count, batch->urgency, encoded);
	for (size_t at = 0; !err && at < group->count; at += RUN_PAGES) {
		struct meta_run row = {
			.kind = RUN_PAGED,
			.count = MIN(group->count - at, (size_t)RUN_PAGES),
		};

		for (unsigned i = 0; i < row.count; i++)
			row.pages[i] = group->pages[at + i].info;
		err = append(volume, batch, &row, next, group->members + at,
			     run_mask(0, row.count));
		next += meta_run_bytes(&row, RUN_ALL);
	}
	free(encoded);
	return err;
}

int batch_store(struct volume *volume, struct batch *batch)
{
	bool has_level[POLICY_LEVEL_MAX + 1] = { false };
	struct group group;
	int err = 0;

	group.pages = malloc(batch->count * sizeof(*group.pages));
	if (!group.pages)
		return -ENOMEM;
	/* Writers interleave, and a file's pages should lie side by side. */
	qsort(batch->pages, batch->count, sizeof(void *), compare_pages);
	for (size_t i = 0; i < batch->count; i++)
		has_level[batch->pages[i]->encoding.solid_level] = true;
	for (int level = 1; !err && level <= POLICY_LEVEL_MAX; level++)
		if (has_level[level])
			err = store_solid(volume, batch, &group, level);
	if (!err)
		err = store_paged(volume, batch, &group, CODECS_AUTO);
	if (!err)
		err = store_paged(volume, batch, &group, CODECS_LZ4);
	free(group.pages);
	return err;
}

size_t batch_count_splits(const struct batch *batch)
{
	size_t splits = 0;

	for (size_t i = 1; i < batch->count; i++) {
		const struct dirty_page *left = batch->pages[i - 1];
		const struct batch_place *place = &batch->places[i - 1];
		bool are_neighbours = left->ino == batch->pages[i]->ino &&
				      left->page + 1 == batch->pages[i]->page;

		splits += are_neighbours && place->run != place[1].run &&
			  place->index != RUN_PAGES - 1;
	}
	return splits;
}
