/* The steps that read, write and copy through a descriptor. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "worker.h"

/* Indexed by whether it writes, whether it is direct, and the engine. */
static const char *const names[2][2][ENGINES] = {
	{ { "read", "AIO read", "io_uring read" },
	  { "direct read", "direct AIO read", "direct io_uring read" } },
	{ { "write", "AIO write", "io_uring write" },
	  { "direct write", "direct AIO write", "direct io_uring write" } },
};

static bool is_direct(const struct handle *handle)
{
	return handle->flags & O_DIRECT;
}

static enum engine choose_engine(struct worker *worker)
{
	if (worker->habits.engine != ANY)
		return worker->habits.engine;
	return one_in(worker, 2) ? ENGINE_CALL : below(worker, ENGINES);
}

/* Moves `span` to or from the buffer, in requests that `batch` then holds. */
static void transfer(struct worker *worker, struct handle *handle,
		     enum engine engine, struct span span, struct batch *batch)
{
	long size = span_bytes(span), piece = size;
	bool appends = batch->writes && (handle->flags & O_APPEND);

	if (engine != ENGINE_CALL && !appends && !one_in(worker, 4))
		piece = roundup(howmany(size, MOST_REQUESTS), PAGE);
	batch->fd = handle->fd;
	for (long at = 0; at < size; at += piece)
		batch->requests[batch->count++] = (struct request){
			.buffer = { worker->buffer + at,
				    MIN(piece, size - at) },
			/* An append must ignore its offset. */
			.offset = appends ? 0 : span.start + at,
		};
	worker_begin(worker, names[batch->writes][is_direct(handle)][engine],
		     handle->flags, span);
	engines_run(&worker->engines, engine, batch);
}

static void check_read(struct worker *worker, const struct handle *handle,
		       const struct request *request)
{
	int file = handle->file;
	long start = request->offset, asked = (long)request->buffer.iov_len;
	bool knows_size = file == worker->index;
	long size = knows_size ? worker->ledger->files[file].size
			       : tail_start(file);
	long expected = MAX(0, MIN(asked, size - start));

	if (request->result < 0) {
		(is_direct(handle) ? worker_sync_refused
				   : worker_refused)(worker, -request->result);
		return;
	}
	if (request->result < expected && worker->ledger->board.dying)
		worker_refused(worker, EIO);
	if (request->result < expected ||
	    (knows_size && request->result > expected))
		worker_fail(worker, "a read at %ld gave %ld bytes, not %ld",
			    start, request->result, expected);
	ledger_compare(worker->ledger, worker->index,
		       (struct span){ file, start, start + expected },
		       request->buffer.iov_base, false);
}

void step_read(struct worker *worker, struct handle *handle)
{
	if (!can_read(handle))
		return;
	struct span span = choose_span(worker, handle->file, ANY_BYTES);
	struct batch batch = { .writes = false };

	/* Reading the bytes of others races with their changes. */
	if (!span_bytes(span) || one_in(worker, 6)) {
		span.start = one_in(worker, 3) ? 0 : below(worker, FILE_BYTES);
		span.end = span.start + 1 + below(worker, 32 * PAGE);
		span.end = MIN(span.end, FILE_BYTES);
	}
	if (is_direct(handle)) {
		span.start -= span.start % PAGE;
		span.end = roundup(span.end, PAGE);
	}
	memset(worker->buffer, 0xa5, span_bytes(span));
	transfer(worker, handle, choose_engine(worker), span, &batch);
	for (int i = 0; i < batch.count; i++)
		check_read(worker, handle, &batch.requests[i]);
}

/* Returns 0, or the errno of a request that was not written whole. */
static int acknowledge(struct worker *worker, const struct handle *handle,
		       struct span span, const struct batch *batch)
{
	bool durable = (handle->flags & O_DSYNC) || batch->rw_flags;
	long start = span.start;
	int error = 0;

	for (int i = 0; i < batch->count; i++) {
		const struct request *request = &batch->requests[i];
		long asked = (long)request->buffer.iov_len;
		struct span done = { span.file, start,
				     start + MAX(request->result, 0) };

		ledger_mark(worker->ledger, done, CERTAIN);
		if (durable && span_bytes(done))
			ledger_synced(worker->ledger, worker->index, done);
		if (request->result < 0)
			error = -request->result;
		else if (request->result < asked && !error)
			error = ENOSPC;
		start += asked;
	}
	return error;
}

static void write_span(struct worker *worker, struct handle *handle,
		       struct span span)
{
	long old_size = worker->ledger->files[span.file].size;
	struct batch batch = { .writes = true };

	if (one_in(worker, 40))
		batch.rw_flags = one_in(worker, 2) ? RWF_DSYNC : RWF_SYNC;
	choose_content(worker, span_bytes(span));
	ledger_change(worker->ledger, span, worker->buffer);
	grow_to_hold(worker, span);
	transfer(worker, handle, choose_engine(worker), span, &batch);

	int error = acknowledge(worker, handle, span, &batch);
	if (!error)
		return;
	if ((handle->flags & (O_DSYNC | O_DIRECT)) || batch.rw_flags)
		worker_sync_refused(worker, error);
	else
		worker_refused(worker, error);
	learn_size(worker, span.file, old_size);
}

/* Up to 8 pages from the end of the file, if that is the worker's to write. */
static struct span span_at_end(struct worker *worker,
			       const struct handle *handle)
{
	long size = worker->ledger->files[handle->file].size;
	long end = size + 1 + below(worker, 8 * PAGE);

	if (is_direct(handle))
		end = roundup(end, PAGE);
	if (handle->file != worker->index || end > FILE_BYTES ||
	    (is_direct(handle) && size % PAGE))
		end = size;
	return (struct span){ handle->file, size, end };
}

void step_write(struct worker *worker, struct handle *handle)
{
	if (!can_write(handle))
		return;
	int needs = is_direct(handle) ? ALIGNED : ANY_BYTES;
	struct span span = handle->flags & O_APPEND
				   ? span_at_end(worker, handle)
				   : choose_span(worker, handle->file, needs);

	if (span_bytes(span) && make_room(worker, span_bytes(span)))
		write_span(worker, handle, span);
}

/* The first write to a range that fallocate granted cannot lack space. */
void step_write_reserved(struct worker *worker, struct handle *handle)
{
	/*
	 * A sync could fail for an earlier store, and so could a direct write.
	 */
	if (!can_write(handle) || (handle->flags & (O_DSYNC | O_DIRECT)))
		return;
	struct span span = span_at_end(worker, handle);
	long size = span_bytes(span);

	if (!size || !make_room(worker, size))
		return;
	worker_begin(worker, "reserve and write", handle->flags, span);
	if (fallocate(handle->fd, FALLOC_FL_KEEP_SIZE, span.start, size)) {
		worker_refused(worker, errno);
		return;
	}
	choose_content(worker, size);
	ledger_change(worker->ledger, span, worker->buffer);
	grow_to_hold(worker, span);

	long written = pwrite(handle->fd, worker->buffer, size, span.start);
	if (written != size && worker->ledger->board.dying)
		worker_refused(worker, EIO);
	if (written != size)
		worker_fail(worker, "a write to reserved space: %s",
			    written < 0 ? strerror(errno) : "it was short");
	ledger_mark(worker->ledger, span, CERTAIN);
}

static void copy_span(struct worker *worker, int source_fd, struct span from,
		      int target_fd, struct span to)
{
	long old_size = worker->ledger->files[to.file].size;
	off_t in = from.start, out = to.start;

	ledger_change(worker->ledger, to,
		      worker->ledger->files[from.file].bytes + from.start);
	grow_to_hold(worker, to);
	while (out < to.end) {
		long copied = copy_file_range(source_fd, &in, target_fd, &out,
					      to.end - out, 0);

		if (!copied)
			worker_fail(worker, "a copy ended early, at %ld", out);
		if (copied < 0) {
			worker_sync_refused(worker, errno);
			learn_size(worker, to.file, old_size);
			return;
		}
		ledger_mark(worker->ledger,
			    (struct span){ to.file, to.start, out }, CERTAIN);
	}
}

void step_copy(struct worker *worker, struct handle *target)
{
	struct handle *source = &worker->handles[below(worker, HANDLES)];

	if (!can_read(source) || !can_write(target) ||
	    (target->flags & O_APPEND))
		return;
	bool aligned =
		is_direct(source) || is_direct(target) || !one_in(worker, 3);
	int needs = aligned ? ALIGNED : OWN_PAGES;
	struct span from =
		choose_span(worker, source->file, needs | INSIDE_FILE);
	struct span to = choose_span(worker, target->file, needs);
	long size = MIN(span_bytes(from), span_bytes(to));

	from.end = from.start + size;
	to.end = to.start + size;
	if (!size || !ledger_is_certain(worker->ledger, from) ||
	    (from.file == to.file && from.start < to.end &&
	     to.start < from.end) ||
	    !make_room(worker, size))
		return;
	ledger_note(worker->ledger, worker->index, "source of a copy",
		    source->flags, from);
	worker_begin(worker, "copy_file_range", target->flags, to);
	copy_span(worker, source->fd, from, target->fd, to);
}
