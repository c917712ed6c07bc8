/* The steps that change a file's size and holes, or ask about them. */
#include <errno.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "worker.h"

void grow_to_hold(struct worker *worker, struct span span)
{
	if (span.file == worker->index &&
	    span.end > worker->ledger->files[span.file].size)
		ledger_resize(worker->ledger, span.file, span.end);
}

static long size_of(struct worker *worker, int file)
{
	struct stat status;

	while (fstatat(worker->directory, file_name(file), &status, 0))
		worker_refused(worker, errno);
	return status.st_size;
}

void learn_size(struct worker *worker, int file, long old_size)
{
	if (file != worker->index)
		return;
	long intended = worker->ledger->files[file].size;
	long size = size_of(worker, file);

	if (size < MIN(old_size, intended) || size > MAX(old_size, intended))
		worker_fail(worker,
			    "a refused change from %ld to %ld bytes left %ld",
			    old_size, intended, size);
	/* No refusal takes away bytes that were acknowledged. */
	for (long at = size; at < intended; at++)
		if (worker->ledger->files[file].certainty[at] == CERTAIN &&
		    worker->ledger->files[file].bytes[at])
			worker_fail(worker, "the file ends at %ld, before %ld",
				    size, at);
	ledger_resize(worker->ledger, file, size);
}

void step_stat(struct worker *worker, struct handle *handle)
{
	int file = handle->file;

	worker_begin(worker, "stat", handle->flags,
		     (struct span){ .file = file });
	long size = size_of(worker, file);
	bool is_right = file == worker->index
				? size == worker->ledger->files[file].size
				: size >= tail_start(file);

	if (!is_right)
		worker_fail(worker, "file %d has %ld bytes, not %ld", file,
			    size, worker->ledger->files[file].size);
}

void step_truncate(struct worker *worker, struct handle *handle)
{
	int file = handle->file;

	if (!can_write(handle) || file != worker->index)
		return;
	long old_size = worker->ledger->files[file].size;
	long most = MIN(old_size + 16 * PAGE, FILE_BYTES);
	long size = tail_start(file) + below(worker, most - tail_start(file));

	if (one_in(worker, 2))
		size -= size % PAGE;
	struct span cut = { file, size, MAX(size, old_size) };
	if (!make_room(worker, span_bytes(cut)))
		return;
	worker_begin(worker, "ftruncate", handle->flags,
		     (struct span){ file, size, FILE_BYTES });
	ledger_resize(worker->ledger, file, size);
	if (ftruncate(handle->fd, size)) {
		worker_refused(worker, errno);
		learn_size(worker, file, old_size);
		return;
	}
	ledger_mark(worker->ledger, cut, CERTAIN);
}

void step_fallocate(struct worker *worker, struct handle *handle)
{
	static const struct {
		const char *name;
		int mode;
	} kinds[] = {
		{ "fallocate", 0 },
		{ "fallocate, same size", FALLOC_FL_KEEP_SIZE },
		{ "punch a hole", FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE },
		{ "punch a hole", FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE },
		{ "zero a range", FALLOC_FL_ZERO_RANGE },
	};
	long kind = below(worker, sizeof(kinds) / sizeof(*kinds));
	int mode = kinds[kind].mode;
	bool zeroes = mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE);
	/*
	 * FUSE zeroes a cached page only after the daemon has replied. Another
	 * worker's store to that page could write the old bytes back in
	 * between.
	 */
	struct span span = choose_span(worker, handle->file,
				       zeroes ? OWN_PAGES : ANY_BYTES);
	long old_size = worker->ledger->files[span.file].size;

	if (!can_write(handle) || !span_bytes(span) ||
	    !make_room(worker, span_bytes(span)))
		return;
	worker_begin(worker, kinds[kind].name, handle->flags, span);
	if (zeroes)
		ledger_change(worker->ledger, span, NULL);
	if (!(mode & FALLOC_FL_KEEP_SIZE))
		grow_to_hold(worker, span);
	if (fallocate(handle->fd, mode, span.start, span_bytes(span))) {
		(zeroes ? worker_sync_refused : worker_refused)(worker, errno);
		learn_size(worker, span.file, old_size);
	} else if (zeroes) {
		ledger_mark(worker->ledger, span, CERTAIN);
	}
}

/* A hole may be called data, but the worker's data is never a hole. */
static void check_hole(struct worker *worker, struct span hole)
{
	const struct ledger_file *file = &worker->ledger->files[hole.file];

	for (long at = hole.start; at < MIN(hole.end, FILE_BYTES); at++)
		if (file->bytes[at] && file->certainty[at] == CERTAIN &&
		    owner_of(hole.file, at) == worker->index)
			worker_fail(worker, "the data at %ld is called a hole",
				    at);
}

/* Returns FILE_BYTES for ENXIO, which means that no data follows. */
static long seek(struct worker *worker, struct handle *handle, long from,
		 int whence)
{
	long found;

	worker_begin(worker, whence == SEEK_DATA ? "SEEK_DATA" : "SEEK_HOLE",
		     handle->flags,
		     (struct span){ handle->file, from, from + 1 });
	while ((found = lseek(handle->fd, from, whence)) < 0) {
		if (errno == ENXIO)
			return FILE_BYTES;
		worker_refused(worker, errno);
	}
	if (found < from)
		worker_fail(worker, "a seek from %ld gave %ld", from, found);
	return found;
}

void step_seek(struct worker *worker, struct handle *handle)
{
	int file = handle->file;
	long at = choose_span(worker, file, ANY_BYTES).start;

	if (handle->fd < 0)
		return;
	if (one_in(worker, 2)) {
		at = seek(worker, handle, at, SEEK_HOLE);
		check_hole(worker, (struct span){ file, at, at + 1 });
	}
	long data = seek(worker, handle, at, SEEK_DATA);
	check_hole(worker, (struct span){ file, at, data });
}
