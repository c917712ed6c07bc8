#include "fs/trees/batch_read.h"

#include <string.h>

/* Adds the pages that `extents` map in [from, to) of the span's file. */
static void add_pages(struct batch_reader *reader, struct span *span,
		      const struct meta_extent *extents, int count,
		      uint64_t from, uint64_t to)
{
	for (const struct meta_extent *at = extents; at < extents + count;
	     at++) {
		uint64_t end = MIN(at->page + at->count, to);

		/* Moving `from` on keeps damaged rows from overlapping. */
		for (from = MAX(from, at->page); from < end; from++) {
			size_t index = from - span->offset / PAGE_BYTES;

			span->damaged[index] = at->run == RUN_LOST;
			if (span->damaged[index])
				continue;
			reader->refs[reader->count] = (struct page_ref){
				at->run, at->index + (from - at->page)
			};
			reader->places[reader->count].span = span;
			reader->places[reader->count++].index = index;
		}
	}
}

static void add_span(struct batch_reader *reader, struct span *span)
{
	uint64_t first = span->offset / PAGE_BYTES;
	uint64_t end = first + howmany(span->size, PAGE_BYTES);

	memset(span->bytes, 0, (end - first) * PAGE_BYTES);
	for (uint64_t from = first, to; from < end; from = to) {
		struct meta_extent extents[SEGMENT_PAGES];
		uint64_t segment = from - from % SEGMENT_PAGES;

		to = MIN(segment + SEGMENT_PAGES, end);

		int count =
			meta_extent_list(reader->view.db, span->node->id,
					 segment, to, extents, SEGMENT_PAGES);
		if (count == -EIO)
			memset(span->damaged + (from - first), true, to - from);
		else if (count < 0)
			span->err = count;
		else
			add_pages(reader, span, extents, count, from, to);
	}
}

static void deliver(struct batch_reader *reader, size_t at, int err)
{
	struct span *span = reader->places[at].span;
	size_t index = reader->places[at].index, offset = index * PAGE_BYTES;

	if (!err)
		err = reader->results[at].err;
	/* An extent maps this page, so it is damage too if the page is gone. */
	if (err == -EIO || err == -ENOENT)
		span->damaged[index] = true;
	else if (err)
		span->err = err;
	else
		memcpy(span->bytes + offset, reader->plain + at * PAGE_BYTES,
		       MIN(PAGE_BYTES, span->size - offset));
}

static void read_spans(struct volume *volume, struct batch_reader *reader,
		       struct span *spans, size_t count)
{
	reader->count = 0;
	for (size_t i = 0; i < count; i++)
		add_span(reader, &spans[i]);
	if (!reader->count)
		return;

	int err = volume_read_refs(volume, reader->refs, reader->count,
				   CODEC_BULK, reader->plain, reader->results);
	for (size_t i = 0; i < reader->count; i++)
		deliver(reader, i, err);
}

void batch_read(struct volume *volume, struct batch_reader *reader,
		struct span *spans, size_t count)
{
	read_spans(volume, reader, spans, count);
	for (const struct span *at = spans; at < spans + count; at++)
		if (memchr(at->damaged, true, howmany(at->size, PAGE_BYTES)))
			health_log_note(volume_health_log(volume), HEALTH_READ,
					at->node->id, EIO);
}
