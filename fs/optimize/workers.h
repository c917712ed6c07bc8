/* Batches of work on every core: gathered one at a time, done side by side. */
#ifndef FS_OPTIMIZE_WORKERS_H
#define FS_OPTIMIZE_WORKERS_H

#include <pthread.h>
#include <stddef.h>

/* Embedded in what the callbacks need. */
struct crew {
	pthread_mutex_t lock;
	size_t batch_bytes; /* each thread has a batch of its own */
	/* Called with the lock. 1 if it filled the batch, or 0 at the end. */
	int (*gather)(struct crew *crew, void *batch);
	int (*work)(struct crew *crew, void *batch);
	int err;
};

/* Returns at the end, or with the first failure. May be called again. */
int crew_run(struct crew *crew);

#endif
