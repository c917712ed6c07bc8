/*
 * The thread that reads, compares and compresses for the background optimizer,
 * at idle CPU and I/O priority.
 *
 * Such a thread may get no time for many seconds, and an unprivileged process
 * cannot raise its priority again. So nothing else may ever wait for it. It has
 * its own descriptors, decoder and buffers, shares no lock with the volume, and
 * is handed its work through semaphores. If the mount ends while it is starved,
 * it is left behind, and frees all that by itself.
 *
 * Threads: one other thread makes all the calls.
 */
#ifndef FS_OPTIMIZE_IDLE_WORKER_H
#define FS_OPTIMIZE_IDLE_WORKER_H

#include "fs/optimize/duplicates.h"
#include "fs/optimize/frames.h"

struct idle_worker;

/* `db` and `stop` are borrowed, and only the calling thread uses them. */
int idle_worker_start(const struct store *store, struct meta_db *db,
		      const atomic_bool *stop, struct idle_worker **out);

/* Accepts NULL. */
void idle_worker_end(struct idle_worker *worker);

/* The worker's buffers, which the caller fills. There is room for the most. */
struct page_pairs *idle_worker_pairs(struct idle_worker *worker);
struct frame *idle_worker_frames(struct idle_worker *worker);

/*
 * These two wait for the worker. If `stop` is set meanwhile they return -EINTR,
 * and the caller must then only end the worker.
 */

/* Reads the pairs, and keeps those that are equal. */
int idle_worker_compare(struct idle_worker *worker);

/*
 * Reads `count` frames, and encodes them unless `options` is NULL. Returns how
 * many pages were damaged.
 */
int idle_worker_read_frames(struct idle_worker *worker, size_t count,
			    const struct solid_options *options);

#endif
