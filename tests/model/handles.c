/* The steps that open, close and sync. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "worker.h"

static struct span whole(int file)
{
	return (struct span){ file, 0, FILE_BYTES };
}

static void close_descriptor(struct worker *worker, struct handle *handle)
{
	int fd = handle->fd;

	if (fd < 0)
		return;
	handle->fd = -1;
	worker_begin(worker, "close", handle->flags,
		     (struct span){ .file = handle->file });
	if (close(fd))
		worker_sync_refused(worker, errno);
}

void handle_close(struct worker *worker, struct handle *handle)
{
	if (handle->mapping) {
		worker_begin(worker, "munmap", handle->flags,
			     (struct span){ .file = handle->file });
		munmap(handle->mapping, FILE_BYTES);
		handle->mapping = NULL;
	}
	close_descriptor(worker, handle);
}

void step_close_mapped(struct worker *worker, struct handle *handle)
{
	if (handle->mapping)
		close_descriptor(worker, handle);
}

static void open_emptied(struct worker *worker, struct handle *handle)
{
	long old_size = worker->ledger->files[handle->file].size;
	struct span cut = { handle->file, 0, old_size };

	worker_begin(worker, "open with O_TRUNC", handle->flags, cut);
	ledger_resize(worker->ledger, handle->file, 0);
	handle->fd = openat(worker->directory, file_name(handle->file),
			    handle->flags | O_TRUNC);
	if (handle->fd >= 0) {
		ledger_mark(worker->ledger, cut, CERTAIN);
		return;
	}
	worker_refused(worker, errno);
	learn_size(worker, handle->file, old_size);
}

void step_reopen(struct worker *worker, struct handle *handle)
{
	handle_close(worker, handle);
	handle->file = worker->habits.file;
	if (handle->file == ANY)
		handle->file = one_in(worker, 5) ? worker->index
						 : below(worker, FILES);
	handle->flags = worker->habits.open_flags[handle - worker->handles];
	if (handle->flags == ANY)
		handle->flags = choose_open_flags(worker);

	if (handle->file == LONE_FILE && worker->index == LONE_FILE &&
	    (handle->flags & O_ACCMODE) != O_RDONLY && one_in(worker, 3) &&
	    make_room(worker, worker->ledger->files[LONE_FILE].size)) {
		open_emptied(worker, handle);
		return;
	}
	worker_begin(worker, "open", handle->flags,
		     (struct span){ .file = handle->file });
	handle->fd = openat(worker->directory, file_name(handle->file),
			    handle->flags);
	if (handle->fd < 0)
		worker_refused(worker, errno);
}

void step_sync(struct worker *worker, struct handle *handle)
{
	bool data_only = one_in(worker, 2);

	if (handle->fd < 0)
		return;
	worker_begin(worker, data_only ? "fdatasync" : "fsync", handle->flags,
		     whole(handle->file));
	if ((data_only ? fdatasync : fsync)(handle->fd))
		worker_sync_refused(worker, errno);
	else
		ledger_file_synced(worker->ledger, worker->index, handle->file);
}

bool make_room(struct worker *worker, long bytes)
{
	for (int file = 0; file < FILES; file++) {
		if (ledger_has_room(worker->ledger, worker->index, bytes))
			return true;
		struct handle handle = {
			.file = file,
			.fd = openat(worker->directory, file_name(file),
				     O_RDONLY),
		};

		if (handle.fd < 0)
			worker_refused(worker, errno);
		step_sync(worker, &handle);
		handle_close(worker, &handle);
	}
	return ledger_has_room(worker->ledger, worker->index, bytes);
}

/* Without this, few reads would reach the daemon. */
void step_drop_cache(struct worker *worker, struct handle *handle)
{
	if (handle->fd < 0)
		return;
	worker_begin(worker, "drop the cache", handle->flags,
		     (struct span){ .file = handle->file });
	if (handle->mapping)
		madvise(handle->mapping, FILE_BYTES, MADV_DONTNEED);
	posix_fadvise(handle->fd, 0, 0, POSIX_FADV_DONTNEED);
}
