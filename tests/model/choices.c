/* A worker's random choices, which all follow from its seed. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "worker.h"

long below(struct worker *worker, long bound)
{
	return (long)(erand48(worker->random) * (double)bound);
}

bool one_in(struct worker *worker, long times)
{
	return below(worker, times) == 0;
}

static void fill(uint8_t *bytes, long size, uint64_t state, uint64_t mask)
{
	for (long at = 0; at < size; at += sizeof(state)) {
		state = state * 6364136223846793005u + 1442695040888963407u;
		uint64_t word = (state ^ state >> 32) & mask;

		memcpy(bytes + at, &word, MIN(size - at, (long)sizeof(word)));
	}
}

void choose_content(struct worker *worker, long size)
{
	uint64_t seed = below(worker, 1L << 40);
	long kind = below(worker, 10);

	if (kind < 5) {
		fill(worker->buffer, size, seed, UINT64_MAX);
	} else if (kind < 8) {
		fill(worker->buffer, size, seed, 0x0101010101010303);
	} else if (kind < 9) {
		/* These give `optimize` duplicates to share. */
		for (long at = 0; at < size; at += PAGE)
			fill(worker->buffer + at, MIN(size - at, PAGE),
			     seed % 4, UINT64_MAX);
	} else {
		memset(worker->buffer, 0, size);
	}
}

int choose_open_flags(struct worker *worker)
{
	static const int access[] = { O_RDONLY, O_WRONLY, O_WRONLY,
				      O_RDWR,	O_RDWR,	  O_RDWR };
	int flags = access[below(worker, sizeof(access) / sizeof(*access))];

	if (one_in(worker, 4))
		flags |= O_DIRECT;
	if (one_in(worker, 6))
		flags |= O_APPEND;
	if (one_in(worker, 10))
		flags |= one_in(worker, 2) ? O_SYNC : O_DSYNC;
	return flags;
}

/* One of the worker's slots or stripes, or its tail. */
static struct span choose_region(struct worker *worker, int file, int needs)
{
	bool has_tail = file == worker->index;
	bool may_share_pages = !(needs & (OWN_PAGES | ALIGNED));
	long start = (long)worker->index * SLOT_BYTES;

	if (worker->habits.keeps_to_one_page && may_share_pages)
		return (struct span){ file, start, start + SLOT_BYTES };
	if (has_tail && (file == LONE_FILE || one_in(worker, 2)))
		return (struct span){ file, tail_start(file), FILE_BYTES };
	if (file == LONE_FILE)
		return (struct span){ file, 0, 0 };
	if (may_share_pages && !one_in(worker, 3)) {
		long turn = below(worker, SLOTS_END / (SLOT_BYTES * WORKERS));

		start = (turn * WORKERS + worker->index) * SLOT_BYTES;
		return (struct span){ file, start, start + SLOT_BYTES };
	}
	start = SLOTS_END +
		(below(worker, 2) * WORKERS + worker->index) * STRIPE_BYTES;
	return (struct span){ file, start, start + STRIPE_BYTES };
}

struct span choose_span(struct worker *worker, int file, int needs)
{
	struct span span = choose_region(worker, file, needs);
	long size = worker->ledger->files[file].size;
	bool is_tail = span.end == FILE_BYTES;

	if (is_tail && (needs & INSIDE_FILE))
		span.end = size;
	if (!span_bytes(span))
		return span;

	/* Most spans are short, and those of a tail begin near its data. */
	long last_start = is_tail ? MIN(span.end, size + 4 * PAGE) : span.end;
	bool is_long = worker->habits.takes_long_spans || one_in(worker, 12);
	long most_bytes = is_long ? FILE_BYTES : 5 * PAGE;
	long start = span.start + below(worker, last_start - span.start);
	long end = start + 1 + below(worker, MIN(span.end - start, most_bytes));

	if ((needs & ALIGNED) ||
	    (span_bytes(span) > SLOT_BYTES && one_in(worker, 3))) {
		start -= start % PAGE;
		end = MIN(roundup(end, PAGE), span.end - span.end % PAGE);
	}
	return (struct span){ file, start, MAX(start, end) };
}
