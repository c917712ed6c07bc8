/* Reading, copying and comparing what files hold. */
#include <string.h>

#include "fs/transfer/state.h"

void contents_load(struct transfer *transfer, enum direction which)
{
	struct buffers *buffers = &transfer->buffers[which];
	size_t count = 0, pages = 0;

	for (size_t i = 0; i < transfer->item_count; i++) {
		const struct item *item = &transfer->items[i];
		struct endpoint *end = &transfer->items[i].ends[which];
		size_t size = end->node.stat.st_size;
		size_t more = howmany(size, PAGE_BYTES);

		end->loaded = NULL;
		if (!end->node.ops || !S_ISREG(end->node.stat.st_mode) ||
		    !size || size > SMALL_FILE_BYTES ||
		    pages + more > BATCH_PAGES ||
		    (item->verdict == VERDICT_KEEP && !item->complete))
			continue;
		buffers->spans[count] = (struct span){
			.node = &end->node,
			.size = size,
			.bytes = buffers->batch.bytes + pages * PAGE_BYTES,
			.damaged = buffers->batch.damaged + pages,
		};
		end->loaded = &buffers->spans[count++];
		pages += more;
	}
	memset(buffers->batch.damaged, 0, pages);
	transfer->trees[which]->top.ops->read(transfer->trees[which],
					      buffers->spans, count);
}

static size_t chunk_bytes(struct transfer *transfer)
{
	struct file_tree *from = transfer->trees[FROM],
			 *to = transfer->trees[TO];
	size_t pages = MAX(from->top.ops->chunk_pages(from),
			   to->top.ops->chunk_pages(to));

	return MIN(pages, BATCH_PAGES) * PAGE_BYTES;
}

/* Reads up to `limit` bytes, and none past the end of the file. */
static struct span read_chunk(struct transfer *transfer, enum direction which,
			      const struct endpoint *end, uint64_t offset,
			      size_t limit)
{
	struct pages *chunk = &transfer->buffers[which].chunk;
	uint64_t file_bytes = end->node.stat.st_size;
	struct span span = {
		.node = &end->node,
		.offset = offset,
		.size = offset < file_bytes ? MIN(limit, file_bytes - offset)
					    : 0,
		.bytes = chunk->bytes,
		.damaged = chunk->damaged,
	};

	if (!transfer_goes_on(transfer)) {
		span.err = -EINTR;
	} else if (span.size && end->loaded) {
		span.bytes = end->loaded->bytes + offset;
		span.damaged = end->loaded->damaged + offset / PAGE_BYTES;
		span.err = end->loaded->err;
	} else if (span.size) {
		memset(span.damaged, 0, howmany(span.size, PAGE_BYTES));
		end->node.ops->read(end->node.tree, &span, 1);
	}
	return span;
}

static bool is_damaged(const struct span *span)
{
	return memchr(span->damaged, true, howmany(span->size, PAGE_BYTES));
}

static void note_damage(struct transfer *transfer, const char *path,
			const struct span *span)
{
	for (size_t at = 0; at < span->size; at += PAGE_BYTES)
		if (span->damaged[at / PAGE_BYTES])
			transfer_note_damage(transfer, path, span->offset + at,
					     MIN(PAGE_BYTES, span->size - at));
}

/* Pages of zeros become holes. */
static int write_span(const struct node *draft, const struct span *span)
{
	for (size_t at = 0; at < span->size; at += PAGE_BYTES) {
		size_t start = at;

		while (at < span->size && !page_is_zero(span->bytes + at))
			at += PAGE_BYTES;

		int err = at == start ? 0
				      : draft->ops->write(
						draft, span->offset + start,
						span->bytes + start,
						MIN(at, span->size) - start);
		if (err)
			return err;
	}
	return 0;
}

bool contents_copy(struct transfer *transfer, struct item *item,
		   struct node *draft)
{
	const struct endpoint *from = &item->ends[FROM];
	const char *path = item->names->path;
	uint64_t size = from->node.stat.st_size, offset = 0;
	uint64_t done_before = transfer->progress->done_bytes;
	int err = 0;

	while (!err && (offset = node_next_data(&from->node, offset)) < size) {
		struct span span = read_chunk(transfer, FROM, from, offset,
					      chunk_bytes(transfer));

		if (span.err) {
			transfer_fail(transfer, path, "cannot read it",
				      span.err);
			return false;
		}
		note_damage(transfer, path, &span);
		err = write_span(draft, &span);
		offset += span.size;
		transfer->progress->done_bytes = done_before + offset;
	}
	if (!err)
		err = draft->ops->refresh(draft);
	if (!err && draft->stat.st_size != from->node.stat.st_size)
		err = draft->ops->set(draft, &from->node.stat, SET_SIZE);
	if (err)
		transfer_fail(transfer, path, "cannot write it", err);
	return !err;
}

static int compare_spans(const struct span *from, const struct span *to)
{
	if (from->err || to->err || is_damaged(to))
		return from->err ?: to->err ?: -EIO;
	if (!memcmp(from->bytes, to->bytes, to->size))
		return is_damaged(from) ? MATCH_PART : MATCH_SAME;

	enum match match = MATCH_PART;
	for (size_t i = 0; i < to->size; i++) {
		if (!to->bytes[i] || to->bytes[i] == from->bytes[i])
			continue;
		if (!from->damaged[i / PAGE_BYTES])
			return MATCH_OTHER;
		match = MATCH_UNKNOWN;
	}
	return match;
}

static int compare_data(struct transfer *transfer, const struct endpoint *from,
			const struct endpoint *to)
{
	uint64_t size = to->node.stat.st_size, offset = 0;
	int worst = size == (uint64_t)from->node.stat.st_size ? MATCH_SAME
							      : MATCH_PART;

	if (size > (uint64_t)from->node.stat.st_size)
		return MATCH_OTHER;
	while (worst != MATCH_OTHER) {
		uint64_t from_data = node_next_data(&from->node, offset);
		uint64_t to_data = node_next_data(&to->node, offset);
		size_t limit = chunk_bytes(transfer);

		offset = MIN(from_data, to_data);
		if (offset >= size)
			break;

		struct span source =
			read_chunk(transfer, FROM, from, offset, limit);
		struct span copy = read_chunk(transfer, TO, to, offset, limit);
		int match = compare_spans(&source, &copy);

		if (match < 0)
			return match;
		worst = MAX(worst, match);
		offset += copy.size;
	}
	return worst;
}

static int compare_targets(const struct node *from, const struct node *to)
{
	char source[TARGET_BYTES_MAX + 1], copy[TARGET_BYTES_MAX + 1];
	int err = from->ops->read_link(from, source);

	if (!err)
		err = to->ops->read_link(to, copy);
	if (err)
		return err;
	return strcmp(source, copy) != 0 ? MATCH_OTHER : MATCH_SAME;
}

int contents_compare(struct transfer *transfer, const struct endpoint *from,
		     const struct endpoint *to)
{
	const struct stat *source = &from->node.stat, *copy = &to->node.stat;

	if ((source->st_mode ^ copy->st_mode) & S_IFMT)
		return MATCH_OTHER;
	if (S_ISREG(source->st_mode))
		return compare_data(transfer, from, to);
	if (S_ISLNK(source->st_mode))
		return compare_targets(&from->node, &to->node);
	return source->st_rdev == copy->st_rdev ? MATCH_SAME : MATCH_OTHER;
}
