/*
 * The FSYNC requests that are waiting for a commit.
 *
 * One commit serves every request that arrived before it began. So a waiting
 * request needs no thread of its own: it joins this queue, and the one thread
 * that is committing replies to all of them.
 *
 * Threads: any.
 */
#ifndef FS_FUSE_SYNC_QUEUE_H
#define FS_FUSE_SYNC_QUEUE_H

#include <pthread.h>
#include <stdbool.h>

#include "fs/fuse/libfuse.h"

struct sync_request;

struct sync_queue {
	pthread_mutex_t lock;
	pthread_cond_t gathered; /* `count` has reached `expected` */
	struct sync_request *waiting;
	unsigned count, expected;
	bool has_leader; /* a thread is committing, and will serve the queue */
};

#define SYNC_QUEUE_INIT                                                        \
	{                                                                      \
		.lock = PTHREAD_MUTEX_INITIALIZER,                             \
		.gathered = PTHREAD_COND_INITIALIZER                           \
	}

/* Handles FSYNC and FSYNCDIR. The reply may come later, from another thread. */
void sync_queue_join(fuse_req_t request, fuse_ino_t ino, int only_data,
		     struct fuse_file_info *info);

#endif
