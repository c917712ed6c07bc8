/*
 * The threads that take requests from the kernel.
 *
 * Waking a thread costs more than most requests do. So one thread listens,
 * polling briefly before it sleeps, and handles what it hears. Another takes
 * its place only if the handler asks for that, or turns out to be slow.
 */
#ifndef FS_FUSE_LOOP_H
#define FS_FUSE_LOOP_H

#include <stdbool.h>

#include "fs/fuse/libfuse.h"

struct loop;

/* For a mounted session. `*out` is set before any handler runs. */
int loop_start(struct fuse_session *session, struct loop **out);

/* For a handler that will take long: has another thread listen meanwhile. */
void loop_step_aside(struct loop *loop);

/* The same for one that may, if several processes have been asking lately. */
void loop_step_aside_if_crowded(struct loop *loop, fuse_req_t request);

/* Once the kernel has ended the session: waits for the threads, and frees. */
void loop_finish(struct loop *loop);

#endif
