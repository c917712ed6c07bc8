/*
 * The threads that take requests from the kernel.
 *
 * Waking a thread costs more than most requests do. So one thread, the
 * listener, reads a request and handles it itself, and polls briefly before it
 * sleeps. Another thread becomes the listener if a handler asks for that, or if
 * a watchdog finds that a handler is slow. It also does when a handler is about
 * to wait (base/blocking.h), if there are several clients or the disk is slow.
 *
 * While there are several clients, up to half as many threads as there are
 * processors may listen at once. All but one stop when requests do.
 */
#ifndef FS_FUSE_LOOP_H
#define FS_FUSE_LOOP_H

#include <stdbool.h>

#include "fs/fuse/libfuse.h"

struct loop;

/* Starts serving a mounted session. `*out` is set before any handler runs. */
int loop_start(struct fuse_session *session, unsigned workers_max,
	       struct loop **out);

/* A handler that will be slow calls this, so that another thread listens. */
void loop_step_aside(struct loop *loop);

/*
 * The same for a handler that may be slow, but only if requests have lately
 * come from more than one process.
 */
void loop_step_aside_if_crowded(struct loop *loop);

/*
 * A handler calls this if its client will be busy with the reply for longer
 * than a poll lasts. The thread then sleeps as soon as no request is waiting.
 */
void loop_expect_lull(void);

/*
 * The first returns when no handler is running, and holds up all requests until
 * the second. A handler must not call them.
 */
void loop_pause(struct loop *loop);
void loop_resume(struct loop *loop);

/*
 * Returns a descriptor that becomes readable when the kernel has ended the
 * session. Do not poll /dev/fuse for that: every request wakes every thread
 * that polls it, even one that asks for no events.
 */
int loop_end_fd(const struct loop *loop);

/* Ends the session from our side. Later requests fail when it is closed. */
void loop_stop(struct loop *loop);

/*
 * Call after the kernel has ended the session. Waits for the threads, and frees
 * the loop.
 */
void loop_finish(struct loop *loop);

/* Returns how many requests have arrived. Any thread may ask. */
uint64_t loop_request_count(struct loop *loop);

#endif
