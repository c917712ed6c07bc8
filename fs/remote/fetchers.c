/* The threads that fill queued blocks, from the cache file or by a request. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/thread.h"
#include "fs/remote/blocks.h"

/* Neighbouring blocks of one pack, which one request can fetch. */
struct batch {
	struct block *blocks[REQUEST_BLOCKS_MAX];
	size_t count;
	size_t cached; /* how many of the first the cache file supplied */
	struct remote_pack pack;
};

struct block *block_find(struct remote *remote, uint64_t pack, uint64_t index)
{
	for (struct block *block = remote->blocks;
	     block < remote->blocks + BLOCK_COUNT; block++)
		if (block->index == index && block->pack == pack &&
		    block->state != BLOCK_FREE)
			return block;
	return NULL;
}

/* It covers the object store's name, so that one cannot answer for another. */
struct sha256 block_name(const struct remote *remote,
			 const struct remote_pack *pack, uint64_t index)
{
	const char *store = objects_name(remote->options.objects);
	struct sha256 object =
		sha256_hmac(store, strlen(store), pack->key, strlen(pack->key));

	return sha256_hmac(&object, sizeof(object), &index, sizeof(index));
}

/* Blocks that a reader waits for go first, and then the oldest. */
static struct block *next_queued(struct remote *remote)
{
	struct block *best = NULL;

	for (struct block *block = remote->blocks;
	     block < remote->blocks + BLOCK_COUNT; block++) {
		if (block->state != BLOCK_QUEUED)
			continue;
		if (!best || block->is_wanted > best->is_wanted ||
		    (block->is_wanted == best->is_wanted &&
		     block->used < best->used))
			best = block;
	}
	return best;
}

static void take_batch(struct remote *remote, struct block *block,
		       struct batch *batch)
{
	*batch = (struct batch){ 0 };
	do {
		block->state = BLOCK_FETCHING;
		batch->blocks[batch->count++] = block;
		block = block_find(remote, block->pack, block->index + 1);
	} while (block && block->state == BLOCK_QUEUED &&
		 batch->count < REQUEST_BLOCKS_MAX);
}

static void read_cached(struct remote *remote, struct batch *batch)
{
	for (; batch->cached < batch->count; batch->cached++) {
		struct block *block = batch->blocks[batch->cached];
		struct sha256 name =
			block_name(remote, &batch->pack, block->index);

		if (!cache_file_get(&remote->cache, &name, block->bytes,
				    block->size))
			break;
	}
}

/* Fetches `count` blocks, from `first` on. */
static int request(struct remote *remote, struct batch *batch, size_t first,
		   size_t count, struct why *why)
{
	struct block **blocks = batch->blocks + first;
	size_t size = (count - 1) * BLOCK_BYTES + blocks[count - 1]->size;
	uint8_t *bytes = count > 1 ? malloc(size) : blocks[0]->bytes;

	if (!bytes)
		return why_set(why, -ENOMEM, "out of memory");

	int err = objects_read(remote->options.objects, batch->pack.key, bytes,
			       size, blocks[0]->index * BLOCK_BYTES,
			       (struct object_call){ &remote->closing, why });
	for (size_t i = 0; !err && i < count; i++) {
		struct sha256 name =
			block_name(remote, &batch->pack, blocks[i]->index);

		if (count > 1)
			memcpy(blocks[i]->bytes, bytes + i * BLOCK_BYTES,
			       blocks[i]->size);
		cache_file_put(&remote->cache, &name, blocks[i]->bytes,
			       blocks[i]->size);
	}
	if (count > 1)
		free(bytes);
	return err;
}

/* Returns how many of the first blocks are filled. */
static size_t fill(struct remote *remote, struct batch *batch, int *err,
		   struct why *why)
{
	size_t filled = batch->cached;

	if (filled == batch->count)
		return filled;
	*err = request(remote, batch, filled, batch->count - filled, why);
	if (!*err)
		return batch->count;

	/* An object that was cut short still has its first blocks. */
	while (*err == -ENODATA && filled + 1 < batch->count &&
	       !request(remote, batch, filled, 1, why))
		filled++;
	return filled;
}

static void finish(struct block *block, bool is_filled)
{
	block->state = is_filled ? BLOCK_READY : BLOCK_FAILED;
	block->arrived_ns = monotonic_ns();
	pthread_cond_broadcast(&block->arrived);
}

/* Is called with the lock, and drops it meanwhile. */
static void fetch_batch(struct remote *remote, struct batch *batch)
{
	int64_t begun_ns = monotonic_ns();
	bool is_out = remote->outage_ns &&
		      begun_ns - remote->outage_ns < FAILURE_KEPT_NS;
	bool should_log = begun_ns - remote->logged_ns > SECOND_NS;
	struct why why;
	int err = 0;

	pthread_mutex_unlock(&remote->lock);
	remote->options.find_pack(remote->options.arg, batch->blocks[0]->pack,
				  &batch->pack);
	read_cached(remote, batch);

	size_t filled =
		is_out ? batch->cached : fill(remote, batch, &err, &why);
	if (err && err != -EINTR && should_log)
		log_line(LOG_ERR, "%s", why.text);
	pthread_mutex_lock(&remote->lock);

	if (err && should_log)
		remote->logged_ns = monotonic_ns();
	if (filled > batch->cached)
		remote->answered_ns = monotonic_ns();
	if (err == -EIO && remote->answered_ns < begun_ns &&
	    monotonic_ns() - begun_ns >= FAILURE_KEPT_NS)
		remote->outage_ns = monotonic_ns();
	for (size_t i = 0; i < batch->count; i++)
		finish(batch->blocks[i], i < filled);
}

static void *run_fetcher(void *arg)
{
	struct remote *remote = arg;

	pthread_mutex_lock(&remote->lock);
	while (!remote->closing) {
		struct block *first = next_queued(remote);
		struct batch batch;

		if (!first) {
			pthread_cond_wait(&remote->queued, &remote->lock);
			continue;
		}
		take_batch(remote, first, &batch);
		remote->idle_fetchers--;
		if (next_queued(remote))
			fetchers_wake(remote);
		fetch_batch(remote, &batch);
		remote->idle_fetchers++;
	}
	pthread_mutex_unlock(&remote->lock);
	return NULL;
}

/* Every batch gets a thread, so that none waits behind a stalled request. */
int fetchers_wake(struct remote *remote)
{
	if (remote->idle_fetchers) {
		pthread_cond_signal(&remote->queued);
	} else if (remote->fetcher_count < FETCHERS_MAX &&
		   !thread_start(&remote->fetchers[remote->fetcher_count],
				 "fetcher", run_fetcher, remote)) {
		remote->fetcher_count++;
		remote->idle_fetchers++;
	}
	return remote->fetcher_count ? 0 : -ENOMEM;
}

void fetchers_stop(struct remote *remote)
{
	pthread_mutex_lock(&remote->lock);
	remote->closing = true;
	pthread_cond_broadcast(&remote->queued);
	pthread_mutex_unlock(&remote->lock);
	for (unsigned i = 0; i < remote->fetcher_count; i++)
		pthread_join(remote->fetchers[i], NULL);
}
