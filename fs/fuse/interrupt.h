/* Whether the program that waits for a READ has stopped waiting. */
#ifndef FS_FUSE_INTERRUPT_H
#define FS_FUSE_INTERRUPT_H

#include "base/blocking.h"
#include "fs/fuse/libfuse.h"

struct waiting_read {
	struct blocking_caller caller;
	fuse_req_t request;
	bool is_direct;
};

/* Serves as `has_left` for the `caller` of a struct waiting_read. */
bool interrupt_ends_read(const struct blocking_caller *caller);

#endif
