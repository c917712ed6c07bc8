/* The steps that load and store through a shared mapping. */
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "worker.h"

static sigjmp_buf on_bus_error;

static void leave_copy(int signal)
{
	siglongjmp(on_bus_error, signal);
}

void catch_bus_errors(void)
{
	struct sigaction action = { .sa_handler = leave_copy,
				    .sa_flags = SA_NODEFER };

	sigaction(SIGBUS, &action, NULL);
}

/* Returns false on SIGBUS. */
static bool try_copy(void *to, const void *from, long size)
{
	if (sigsetjmp(on_bus_error, 0))
		return false;
	memcpy(to, from, size);
	return true;
}

static bool ensure_mapped(struct worker *worker, struct handle *handle)
{
	if (handle->mapping || !can_read(handle))
		return handle->mapping;
	int protection = PROT_READ | (can_write(handle) ? PROT_WRITE : 0);
	void *mapping =
		mmap(NULL, FILE_BYTES, protection, MAP_SHARED, handle->fd, 0);

	if (mapping == MAP_FAILED)
		worker_refused(worker, errno);
	else
		handle->mapping = mapping;
	return handle->mapping;
}

void step_load(struct worker *worker, struct handle *handle)
{
	struct span span = choose_span(worker, handle->file, INSIDE_FILE);

	if (!span_bytes(span) || !ensure_mapped(worker, handle))
		return;
	worker_begin(worker, "mapped load", handle->flags, span);
	if (!try_copy(worker->buffer, handle->mapping + span.start,
		      span_bytes(span)))
		worker_refused(worker, EFAULT);
	ledger_compare(worker->ledger, worker->index, span, worker->buffer,
		       false);
}

static void sync_store(struct worker *worker, struct handle *handle,
		       struct span span)
{
	long start = span.start - span.start % PAGE;

	worker_begin(worker, "msync", handle->flags, span);
	if (msync(handle->mapping + start, span.end - start, MS_SYNC)) {
		worker_sync_refused(worker, errno);
		return;
	}
	ledger_mark(worker->ledger, span, CERTAIN);
	ledger_synced(worker->ledger, worker->index, span);
}

void step_store(struct worker *worker, struct handle *handle)
{
	struct ledger *ledger = worker->ledger;
	struct span span = choose_span(worker, handle->file, INSIDE_FILE);
	long size = span_bytes(span);

	if ((handle->flags & O_ACCMODE) != O_RDWR || !size ||
	    !ensure_mapped(worker, handle) || !make_room(worker, size))
		return;
	choose_content(worker, size);
	worker_begin(worker, "mapped store", handle->flags, span);
	ledger_change(ledger, span, worker->buffer);
	if (!try_copy(handle->mapping + span.start, worker->buffer, size)) {
		/* This is how ext4 refuses a store on a full disk. */
		worker_refused(worker,
			       ledger->board.may_fill ? ENOSPC : EFAULT);
		return;
	}
	ledger_mark(ledger, span, ledger->board.may_fill ? MAPPED : CERTAIN);
	if (one_in(worker, 30))
		sync_store(worker, handle, span);
}
