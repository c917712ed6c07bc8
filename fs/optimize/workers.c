#include "fs/optimize/workers.h"

#include <errno.h>
#include <stdlib.h>

#include "base/thread.h"

static void *take_batches(void *arg)
{
	struct crew *crew = arg;
	void *batch = malloc(crew->batch_bytes);
	int err = batch ? 0 : -ENOMEM;

	pthread_mutex_lock(&crew->lock);
	while (!err && !crew->err && (err = crew->gather(crew, batch)) > 0) {
		pthread_mutex_unlock(&crew->lock);
		err = crew->work(crew, batch);
		pthread_mutex_lock(&crew->lock);
	}
	if (!crew->err)
		crew->err = err;
	pthread_mutex_unlock(&crew->lock);
	free(batch);
	return NULL;
}

int crew_run(struct crew *crew)
{
	crew->err = 0;
	thread_run_many(thread_cpu_count(), take_batches, crew);
	return crew->err;
}
