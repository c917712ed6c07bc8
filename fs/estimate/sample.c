/* Chooses the pages of the sample. */
#include "fs/estimate/sample.h"

#include <stdlib.h>
#include <string.h>

#include "base/crc.h"

struct sample *sample_new(void)
{
	struct sample *sample = calloc(1, sizeof(*sample));

	if (sample)
		sample->part_stretches = 1;
	return sample;
}

static void free_pieces(struct piece *piece)
{
	while (piece) {
		struct piece *next = piece->next;

		free(piece);
		piece = next;
	}
}

void sample_free(struct sample *sample)
{
	if (!sample)
		return;
	for (size_t i = 0; i < SAMPLE_STRETCHES_MAX; i++)
		free_pieces(sample->stretches[i]);
	for (size_t i = 0; i < sample->probe_count; i++)
		free(sample->probes[i]);
	free(sample);
}

static struct piece *new_piece(const struct sample_range *range, uint64_t page,
			       uint64_t pages)
{
	struct piece *piece =
		calloc(1, sizeof(*piece) + strlen(range->path) + 1);

	if (!piece)
		return NULL;
	piece->tally = range->tally;
	piece->offset = range->offset + page * PAGE_BYTES;
	piece->size = MIN(pages * PAGE_BYTES, range->size - page * PAGE_BYTES);
	memcpy(piece->path, range->path, strlen(range->path));
	return piece;
}

/* `limit` is a power of two. */
static uint64_t random_below(struct sample *sample, uint64_t limit)
{
	return (uint64_t)(erand48(sample->random) * (double)limit);
}

/* Joins the parts in pairs, and keeps one stretch of each pair at random. */
static void halve_stretches(struct sample *sample)
{
	for (size_t i = 0; i < SAMPLE_STRETCHES_MAX; i += 2) {
		size_t which = random_below(sample, 2);
		struct piece *kept = sample->stretches[i + which];

		free_pieces(sample->stretches[i + !which]);
		sample->stretches[i] = sample->stretches[i + 1] = NULL;
		sample->stretches[i / 2] = kept;
	}
	sample->stretch_count /= 2;
	sample->part_stretches *= 2;
}

static void draw_next_stretch(struct sample *sample)
{
	if (++sample->stretch_count == SAMPLE_STRETCHES_MAX)
		halve_stretches(sample);
	sample->next_page =
		RUN_PAGES * (sample->stretch_count * sample->part_stretches +
			     random_below(sample, sample->part_stretches));
}

static int add_to_stretches(struct sample *sample,
			    const struct sample_range *range)
{
	uint64_t start = sample->total_pages;

	sample->total_pages += howmany(range->size, PAGE_BYTES);
	while (sample->next_page < sample->total_pages) {
		uint64_t from = MAX(sample->next_page, start);
		uint64_t to = sample->next_page + RUN_PAGES;
		struct piece **last = &sample->stretches[sample->stretch_count];

		while (*last)
			last = &(*last)->next;
		*last = new_piece(range, from - start, to - from);
		if (!*last)
			return -ENOMEM;
		if (to > sample->total_pages)
			break;
		draw_next_stretch(sample);
	}
	return 0;
}

static void halve_probes(struct sample *sample)
{
	size_t kept = 0;

	sample->probe_mask = 2 * sample->probe_mask + 1;
	for (size_t i = 0; i < sample->probe_count; i++) {
		if (sample->probes[i]->key & sample->probe_mask)
			free(sample->probes[i]);
		else
			sample->probes[kept++] = sample->probes[i];
	}
	sample->probe_count = kept;
}

static int add_to_probes(struct sample *sample,
			 const struct sample_range *range)
{
	/* No key is zero, so halving drops every probe in the end. */
	uint64_t first_key = 1ULL + range->offset / PAGE_BYTES +
			     crc32c(0, &range->file_bytes, sizeof(uint64_t));

	for (uint64_t page = 0;; page++) {
		while (sample->probe_count == SAMPLE_PROBES_MAX)
			halve_probes(sample);
		/* Skip to the next page whose key has its low bits zero. */
		page += -(first_key + page) & sample->probe_mask;
		if (page >= howmany(range->size, PAGE_BYTES))
			return 0;

		struct piece *probe = new_piece(range, page, 1);
		if (!probe)
			return -ENOMEM;
		probe->key = first_key + page;
		sample->probes[sample->probe_count++] = probe;
	}
}

int sample_add(struct sample *sample, const struct sample_range *range)
{
	int err = add_to_stretches(sample, range);

	return err ? err : add_to_probes(sample, range);
}
