#include "engines.h"

#include <err.h>
#include <errno.h>
#include <string.h>

static int must(int result, const char *call)
{
	if (result < 0)
		errx(1, "%s: %s", call, strerror(-result));
	return result;
}

void engines_start(struct engines *engines)
{
	engines->aio = NULL;
	must(io_setup(MOST_REQUESTS, &engines->aio), "io_setup");
	must(io_uring_queue_init(MOST_REQUESTS, &engines->ring, 0),
	     "io_uring_queue_init");
}

static void run_calls(struct batch *batch)
{
	for (int i = 0; i < batch->count; i++) {
		struct request *request = &batch->requests[i];
		long moved = (batch->writes ? pwritev2 : preadv2)(
			batch->fd, &request->buffer, 1, request->offset,
			batch->rw_flags);

		request->result = moved < 0 ? -errno : moved;
	}
}

static void run_aio(io_context_t aio, struct batch *batch)
{
	struct iocb blocks[MOST_REQUESTS];

	for (int i = 0; i < batch->count; i++) {
		struct request *request = &batch->requests[i];
		struct iocb *block = &blocks[i];

		(batch->writes ? io_prep_pwritev2 : io_prep_preadv2)(
			block, batch->fd, &request->buffer, 1, request->offset,
			batch->rw_flags);
		block->data = request;
		must(io_submit(aio, 1, &block), "io_submit");
	}
	for (int done = 0; done < batch->count;) {
		struct io_event event;
		int got = io_getevents(aio, 1, 1, &event, NULL);

		if (got == -EINTR || !must(got, "io_getevents"))
			continue;
		((struct request *)event.data)->result = (long)event.res;
		done++;
	}
}

static void run_uring(struct io_uring *ring, struct batch *batch)
{
	for (int i = 0; i < batch->count; i++) {
		struct request *request = &batch->requests[i];
		struct io_uring_sqe *entry = io_uring_get_sqe(ring);

		(batch->writes ? io_uring_prep_writev2 : io_uring_prep_readv2)(
			entry, batch->fd, &request->buffer, 1, request->offset,
			batch->rw_flags);
		io_uring_sqe_set_data(entry, request);
	}
	for (int sent = 0; sent < batch->count;)
		sent += must(io_uring_submit(ring), "io_uring_submit");
	for (int done = 0; done < batch->count;) {
		struct io_uring_cqe *completion;
		int result = io_uring_wait_cqe(ring, &completion);

		if (result == -EINTR)
			continue;
		must(result, "io_uring_wait_cqe");
		struct request *request = io_uring_cqe_get_data(completion);
		request->result = completion->res;
		io_uring_cqe_seen(ring, completion);
		done++;
	}
}

void engines_run(struct engines *engines, enum engine engine,
		 struct batch *batch)
{
	if (engine == ENGINE_AIO)
		run_aio(engines->aio, batch);
	else if (engine == ENGINE_URING)
		run_uring(&engines->ring, batch);
	else
		run_calls(batch);
}
