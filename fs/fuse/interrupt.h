/* Whether the program that waits for a READ has stopped waiting. */
#ifndef FS_FUSE_INTERRUPT_H
#define FS_FUSE_INTERRUPT_H

#include <stdbool.h>

#include "fs/fuse/libfuse.h"

struct waiting_read {
	fuse_req_t request;
	bool is_direct;
};

/* Takes a struct waiting_read, for blocking_set_abandon_check(). */
bool interrupt_ends_read(void *read);

#endif
