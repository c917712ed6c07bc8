/*
 * Runs batches of work on every core. The threads gather their batches one at a
 * time, and then work on them in parallel.
 */
#ifndef FS_OPTIMIZE_WORKERS_H
#define FS_OPTIMIZE_WORKERS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Embed this in the struct that holds the state of the callbacks. */
struct workers {
	pthread_mutex_t lock;
	size_t batch_bytes; /* each thread has a batch of its own */
	/*
	 * This is called with the lock held. It returns 1 if it filled the
	 * batch, and 0 at the end of the work.
	 */
	int (*gather)(struct workers *workers, void *batch);
	int (*work)(struct workers *workers, void *batch);
	int err;
	bool acts_for_user; /* as the thread that runs them does */
};

/* Returns at the end, or with the first failure. May be called again. */
int workers_run(struct workers *workers);

#endif
