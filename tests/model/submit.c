/*
 * Writes pages of 'x' to its standard output through an interface that Python
 * lacks, all in flight at once, and may then sync through the same interface.
 *
 * usage: submit call|aio|uring PAGES ROUNDS RWF_FLAGS none|fsync|fdatasync
 *               WRITES_PER_PAGE
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engines.h"

enum { PAGE = 4096 };

static long sync_by_aio(io_context_t aio, bool only_data)
{
	struct iocb block, *blocks = &block;
	struct io_event event;

	(only_data ? io_prep_fdsync : io_prep_fsync)(&block, STDOUT_FILENO);
	if (io_submit(aio, 1, &blocks) != 1 ||
	    io_getevents(aio, 1, 1, &event, NULL) != 1)
		return -1;
	return (long)event.res;
}

static long sync_by_uring(struct io_uring *ring, bool only_data)
{
	struct io_uring_cqe *completion;

	io_uring_prep_fsync(io_uring_get_sqe(ring), STDOUT_FILENO,
			    only_data ? IORING_FSYNC_DATASYNC : 0);
	if (io_uring_submit(ring) != 1 || io_uring_wait_cqe(ring, &completion))
		return -1;
	return completion->res;
}

static long sync_by(struct engines *engines, enum engine engine, bool only_data)
{
	if (engine == ENGINE_AIO)
		return sync_by_aio(engines->aio, only_data);
	if (engine == ENGINE_URING)
		return sync_by_uring(&engines->ring, only_data);
	return (only_data ? fdatasync : fsync)(STDOUT_FILENO);
}

int main(int argc, char **argv)
{
	static _Alignas(PAGE) char page[PAGE];
	struct engines engines;

	if (argc != 7)
		errx(2, "wrong number of arguments");

	enum engine engine = !strcmp(argv[1], "aio")	 ? ENGINE_AIO
			     : !strcmp(argv[1], "uring") ? ENGINE_URING
							 : ENGINE_CALL;
	int pages = (int)strtol(argv[2], NULL, 0);
	struct batch batch = { .fd = STDOUT_FILENO,
			       .writes = true,
			       .count = pages * (int)strtol(argv[6], NULL, 0),
			       .rw_flags = (int)strtol(argv[4], NULL, 0) };

	memset(page, 'x', sizeof(page));
	for (int i = 0; i < batch.count; i++)
		batch.requests[i] = (struct request){ { page, PAGE },
						      (long)(i % pages) * PAGE,
						      0 };
	engines_start(&engines);
	for (long rounds = strtol(argv[3], NULL, 0); rounds > 0; rounds--) {
		engines_run(&engines, engine, &batch);
		for (int i = 0; i < batch.count; i++)
			if (batch.requests[i].result != PAGE)
				errx(1, "a write gave %ld",
				     batch.requests[i].result);
	}
	if (strcmp(argv[5], "none") != 0 &&
	    sync_by(&engines, engine, !strcmp(argv[5], "fdatasync")))
		errx(1, "the sync failed");
	return 0;
}
