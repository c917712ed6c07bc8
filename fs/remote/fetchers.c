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
	struct remote_key key;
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
			 const struct remote_key *key, uint64_t index)
{
	const char *store = objects_name(remote->options.objects);
	struct sha256 object =
		sha256_hmac(store, strlen(store), key->text, strlen(key->text));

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
			block_name(remote, &batch->key, block->index);

		if (!cache_file_get(&remote->cache, &name, block->bytes,
				    block->size))
			break;
	}
}

/* Fetches the blocks that the cache file lacks, and puts them there. */
static int request(struct remote *remote, struct batch *batch, struct why *why)
{
	struct block **blocks = batch->blocks + batch->cached;
	size_t count = batch->count - batch->cached;
	size_t size = (count - 1) * BLOCK_BYTES + blocks[count - 1]->size;
	uint8_t *bytes = count > 1 ? malloc(size) : blocks[0]->bytes;

	if (!bytes)
		return why_set(why, -ENOMEM, "out of memory");

	int err = objects_read(remote->options.objects, batch->key.text, bytes,
			       size, blocks[0]->index * BLOCK_BYTES,
			       (struct object_call){ &remote->closing, why });
	for (size_t i = 0; !err && i < count; i++) {
		struct sha256 name =
			block_name(remote, &batch->key, blocks[i]->index);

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

static void finish(struct block *block, enum block_state state)
{
	block->state = state;
	block->arrived_ns = monotonic_ns();
	pthread_cond_broadcast(&block->arrived);
}

/* Returns the state of the blocks that the cache file did not supply. */
static enum block_state fill(struct remote *remote, struct batch *batch,
			     bool is_out)
{
	const struct remote_options *options = &remote->options;
	struct why why;

	batch->key = options->pack_key(options->arg, batch->blocks[0]->pack);
	read_cached(remote, batch);
	if (batch->cached == batch->count || is_out)
		return BLOCK_FAILED;

	int err = request(remote, batch, &why);
	if (!err)
		return BLOCK_READY;

	bool is_damage =
		err != -EINTR && options->note_failure(options->arg, err, &why);
	return is_damage && err != -ENOENT ? BLOCK_DAMAGED : BLOCK_FAILED;
}

/* Is called with the lock, and drops it meanwhile. */
static void fetch_batch(struct remote *remote, struct batch *batch)
{
	int64_t begun_ns = monotonic_ns();
	bool is_out = remote->outage_ns &&
		      begun_ns - remote->outage_ns < FAILURE_KEPT_NS;

	pthread_mutex_unlock(&remote->lock);
	enum block_state state = fill(remote, batch, is_out);
	pthread_mutex_lock(&remote->lock);

	bool has_retried = batch->cached < batch->count &&
			   monotonic_ns() - begun_ns >= FAILURE_KEPT_NS;
	if (state != BLOCK_FAILED)
		remote->answered_ns = monotonic_ns();
	else if (has_retried && remote->answered_ns < begun_ns)
		remote->outage_ns = monotonic_ns();
	for (size_t i = 0; i < batch->count; i++)
		finish(batch->blocks[i],
		       i < batch->cached ? BLOCK_READY : state);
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
