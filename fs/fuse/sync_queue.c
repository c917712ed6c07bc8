#include "fs/fuse/sync_queue.h"

#include <stdlib.h>

#include "base/thread.h"
#include "fs/fuse/server.h"

#define GATHER_MAX_NS (5 * MS_NS)

struct sync_request {
	struct sync_request *next;
	fuse_req_t request;
	fuse_ino_t ino;
	const struct handle
		*handle; /* the kernel keeps it open until the reply */
};

static void reply_all(struct sync_request *batch, int err)
{
	for (struct sync_request *next; batch; batch = next) {
		next = batch->next;
		server_reply(batch->request, batch->ino,
			     err ? err : writeback_error(batch->handle));
		free(batch);
	}
}

/*
 * Clients that sync in a loop would split into two groups, each of which waits
 * for the other's commit. So the next commit waits a quarter of the last one's
 * time for the clients that were just served to come back.
 */
static void gather(struct sync_queue *queue, int64_t commit_ns)
{
	int64_t deadline_ns =
		monotonic_ns() + MIN(commit_ns / 4, GATHER_MAX_NS);

	while (queue->count < queue->expected && monotonic_ns() < deadline_ns)
		thread_wait_until(&queue->gathered, &queue->lock, deadline_ns);
}

/* Commits until nobody is waiting. The caller holds the lock. */
static void lead(struct server *server)
{
	struct sync_queue *queue = &server->sync_queue;

	queue->has_leader = true;
	while (queue->waiting) {
		struct sync_request *batch = queue->waiting;
		unsigned served = queue->count;

		queue->waiting = NULL;
		queue->count = 0;
		pthread_mutex_unlock(&queue->lock);

		int64_t start_ns = monotonic_ns();
		loop_step_aside_if_crowded(server->loop);
		int err = volume_sync(server->volume);
		int64_t commit_ns = monotonic_ns() - start_ns;

		pthread_mutex_lock(&queue->lock);
		queue->expected = served + queue->count;
		pthread_mutex_unlock(&queue->lock);
		reply_all(batch, err);
		pthread_mutex_lock(&queue->lock);
		if (queue->expected > 1)
			gather(queue, commit_ns);
	}
	queue->has_leader = false;
}

void sync_queue_join(fuse_req_t request, fuse_ino_t ino, int only_data,
		     struct fuse_file_info *info)
{
	struct server *server = server_of(request);
	struct sync_queue *queue = &server->sync_queue;
	struct sync_request *joining = malloc(sizeof(*joining));

	(void)only_data;
	/* A sync must not fail for lack of memory, so it goes alone. */
	if (!joining) {
		int64_t err = server_sync_if(request, true, 0);

		server_reply(request, ino,
			     err ? err : writeback_error(handle_of(info)));
		return;
	}
	pthread_mutex_lock(&queue->lock);
	*joining = (struct sync_request){ queue->waiting, request, ino,
					  handle_of(info) };
	queue->waiting = joining;
	if (++queue->count == queue->expected)
		pthread_cond_signal(&queue->gathered);
	if (!queue->has_leader)
		lead(server);
	pthread_mutex_unlock(&queue->lock);
}
