/* Linux's three interfaces for reads and writes, behind one call. */
#ifndef TESTS_MODEL_ENGINES_H
#define TESTS_MODEL_ENGINES_H

#include <libaio.h>
#include <liburing.h>
#include <stdbool.h>
#include <sys/uio.h>

enum { MOST_REQUESTS = 128 };

enum engine { ENGINE_CALL, ENGINE_AIO, ENGINE_URING, ENGINES };

struct engines {
	io_context_t aio;
	struct io_uring ring;
};

struct request {
	struct iovec buffer;
	long offset;
	long result; /* the bytes moved, or a negative errno */
};

struct batch {
	int fd;
	bool writes;
	int rw_flags; /* RWF_DSYNC and the like */
	int count;
	struct request requests[MOST_REQUESTS];
};

/* Both exit if the interface itself fails. */
void engines_start(struct engines *engines);

/* Has all the requests in flight at once, if it can, and waits for them. */
void engines_run(struct engines *engines, enum engine engine,
		 struct batch *batch);

#endif
