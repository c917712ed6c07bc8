#include "fs/optimize/workers.h"

#include <errno.h>
#include <stdlib.h>

#include "base/thread.h"
#include "fs/volume/bounds.h"

static void *take_batches(void *arg)
{
	struct workers *workers = arg;
	void *batch = malloc(workers->batch_bytes);
	int err = batch ? 0 : -ENOMEM;

	bounds_act_for_user(workers->acts_for_user);
	pthread_mutex_lock(&workers->lock);
	while (!err && !workers->err &&
	       (err = workers->gather(workers, batch)) > 0) {
		pthread_mutex_unlock(&workers->lock);
		err = workers->work(workers, batch);
		pthread_mutex_lock(&workers->lock);
	}
	if (!workers->err)
		workers->err = err;
	pthread_mutex_unlock(&workers->lock);
	free(batch);
	return NULL;
}

int workers_run(struct workers *workers)
{
	workers->err = 0;
	workers->acts_for_user = bounds_acts_for_user();
	thread_run_many(thread_cpu_count(), take_batches, workers);
	return workers->err;
}
