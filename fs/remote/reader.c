/* Serves reads from blocks, and decides which blocks to fetch ahead. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/blocking.h"
#include "base/thread.h"
#include "fs/remote/blocks.h"

#define GIVE_UP_POLL_NS (50 * MS_NS)

/* One stream's reading ahead grows to this, from the third block in a row. */
enum { WINDOW_BLOCKS_MAX = 64, FIRST_STREAK = 3, STREAK_GAP_MAX = 3 };

static struct remote *remote_of(struct pack_source *source)
{
	return CONTAINER_OF(source, struct remote, source);
}

static uint64_t pack_size(const struct remote *remote, uint64_t id)
{
	return remote->options.pack_size(remote->options.arg, id);
}

static bool is_on_its_way(const struct block *block)
{
	return block->state == BLOCK_QUEUED || block->state == BLOCK_FETCHING;
}

/* Returns the place that was used longest ago, or NULL if it may take none. */
static struct block *find_place(struct remote *remote, bool is_wanted)
{
	struct block *oldest = NULL;
	unsigned ahead = 0;

	for (struct block *block = remote->blocks;
	     block < remote->blocks + BLOCK_COUNT; block++) {
		if (is_on_its_way(block))
			ahead += !block->is_wanted;
		else if (!block->readers &&
			 (!oldest || block->used < oldest->used))
			oldest = block;
	}
	return is_wanted || ahead < AHEAD_BLOCKS_MAX ? oldest : NULL;
}

static bool has_expired(const struct block *block)
{
	bool is_bad = block->state == BLOCK_FAILED ||
		      block->state == BLOCK_DAMAGED || block->is_suspect;

	return is_bad && !block->readers &&
	       monotonic_ns() - block->arrived_ns > FAILURE_KEPT_NS;
}

/*
 * Queues a block of a pack of `size` bytes, unless it has a place already.
 * Returns -EAGAIN if there is no place for it now.
 */
static int queue(struct remote *remote, uint64_t pack, uint64_t size,
		 uint64_t index, bool is_wanted, struct block **out)
{
	struct block *block = block_find(remote, pack, index);

	if (!block || has_expired(block)) {
		block = block ? block : find_place(remote, is_wanted);
		if (!block)
			return -EAGAIN;
		if (!block->bytes)
			block->bytes = malloc(BLOCK_BYTES);
		if (!block->bytes || fetchers_wake(remote))
			return -ENOMEM;
		block->state = BLOCK_QUEUED;
		block->pack = pack;
		block->index = index;
		block->size =
			MIN(size - index * BLOCK_BYTES, (uint64_t)BLOCK_BYTES);
		block->is_wanted = block->is_suspect = false;
		block->streak = 0;
	}
	block->is_wanted |= is_wanted;
	block->used = ++remote->clock;
	*out = block;
	return 0;
}

/*
 * Queues `count` blocks from `index` on, and returns how many the pack lacks.
 */
static uint64_t queue_ahead(struct remote *remote, uint64_t pack,
			    uint64_t index, uint64_t count)
{
	uint64_t size = pack_size(remote, pack);
	struct block *block;

	for (; count && index * BLOCK_BYTES < size; index++, count--)
		if (queue(remote, pack, size, index, false, &block))
			return 0;
	return count;
}

/*
 * The kernel sends a stream's reads side by side, so they may pass each other.
 */
static unsigned streak_before(struct remote *remote, const struct block *block)
{
	uint64_t pack = block->pack, index = block->index;
	unsigned streak = 0;

	for (int step = 0; step < STREAK_GAP_MAX; step++) {
		if (!index)
			index = howmany(pack_size(remote, --pack), BLOCK_BYTES);

		const struct block *before = block_find(remote, pack, --index);
		streak = MAX(streak, before ? before->streak : 0);
	}
	return streak;
}

/*
 * Files lie in packs in the order in which they were written, and packs are
 * numbered in that order. So this follows a reader across files and packs.
 */
static void read_ahead(struct remote *remote, struct block *block)
{
	if (block->streak)
		return;
	block->streak = streak_before(remote, block) + 1;
	if (block->streak < FIRST_STREAK)
		return;

	/* The window ends where a request does, so that requests are large. */
	uint64_t next = block->index + 1;
	uint64_t window = MIN(4 * (block->streak - FIRST_STREAK + 1),
			      (unsigned)WINDOW_BLOCKS_MAX);
	if (window >= REQUEST_BLOCKS_MAX)
		window -= (next + window) % REQUEST_BLOCKS_MAX;

	uint64_t beyond = queue_ahead(remote, block->pack, next, window);
	queue_ahead(remote, block->pack + 1, 0,
		    beyond - beyond % REQUEST_BLOCKS_MAX);
}

/* Drops the lock while it waits. Returns -EINTR if the caller has given up. */
static int wait_a_while(struct remote *remote, pthread_cond_t *cond)
{
	const atomic_bool *stop = remote->options.stop;

	if (remote->closing || (stop && *stop) || blocking_is_abandoned())
		return -EINTR;
	blocking_before_wait();
	thread_wait_until(cond, &remote->lock,
			  monotonic_ns() + GIVE_UP_POLL_NS);
	return 0;
}

/* A bad sector, or an object that is cut short, costs only what it touches. */
static int read_exactly(struct remote *remote, uint64_t pack, uint64_t offset,
			void *out, size_t size)
{
	const struct remote_options *options = &remote->options;
	struct why why;
	int err = objects_read(options->objects,
			       options->pack_key(options->arg, pack).text, out,
			       size, offset,
			       (struct object_call){ &remote->closing, &why });

	if (!err || err == -EINTR)
		return err;
	options->note_failure(options->arg, err, &why);
	return -EIO;
}

static int copy_from_block(struct remote *remote, uint64_t pack,
			   uint64_t pack_bytes, uint64_t offset, void *out,
			   size_t size)
{
	struct block *block = NULL;
	int err;

	while ((err = queue(remote, pack, pack_bytes, offset / BLOCK_BYTES,
			    true, &block)) == -EAGAIN)
		if (wait_a_while(remote, &remote->blocks[0].arrived))
			return -EINTR;
	if (err)
		return err;
	block->readers++;
	read_ahead(remote, block);
	while (!err && is_on_its_way(block))
		err = wait_a_while(remote, &block->arrived);
	if (!err && block->state == BLOCK_FAILED)
		err = -EIO;
	if (!err) {
		pthread_mutex_unlock(&remote->lock);
		if (block->state == BLOCK_READY)
			memcpy(out, block->bytes + offset % BLOCK_BYTES, size);
		else
			err = read_exactly(remote, pack, offset, out, size);
		pthread_mutex_lock(&remote->lock);
	}
	block->readers--;
	return err;
}

static uint64_t blocks_touched(uint64_t offset, uint64_t size)
{
	return howmany(offset % BLOCK_BYTES + size, BLOCK_BYTES);
}

static int read_pack(struct pack_source *source, uint64_t pack, void *bytes,
		     size_t size, uint64_t offset)
{
	struct remote *remote = remote_of(source);
	uint64_t pack_bytes = pack_size(remote, pack);
	int err = 0;

	if (offset > pack_bytes || size > pack_bytes - offset)
		return -ENODATA;
	pthread_mutex_lock(&remote->lock);
	if (blocks_touched(offset, size) > 1)
		queue_ahead(remote, pack, offset / BLOCK_BYTES,
			    blocks_touched(offset, size));
	for (size_t done = 0, part; !err && done < size; done += part) {
		part = MIN(size - done,
			   BLOCK_BYTES - (offset + done) % BLOCK_BYTES);
		err = copy_from_block(remote, pack, pack_bytes, offset + done,
				      (char *)bytes + done, part);
	}
	pthread_mutex_unlock(&remote->lock);
	return err;
}

static void prefetch(struct pack_source *source, uint64_t pack, uint64_t offset,
		     uint64_t size)
{
	struct remote *remote = remote_of(source);

	pthread_mutex_lock(&remote->lock);
	queue_ahead(remote, pack, offset / BLOCK_BYTES,
		    blocks_touched(offset, size));
	pthread_mutex_unlock(&remote->lock);
}

/* The object may be mended later, so damaged blocks must not be kept. */
static void reject(struct pack_source *source, uint64_t id, uint64_t offset,
		   uint64_t size)
{
	struct remote *remote = remote_of(source);

	if (!pack_size(remote, id))
		return;

	struct remote_key key =
		remote->options.pack_key(remote->options.arg, id);
	for (uint64_t i = 0; i < blocks_touched(offset, size); i++) {
		uint64_t index = offset / BLOCK_BYTES + i;
		struct sha256 name = block_name(remote, &key, index);

		cache_file_drop(&remote->cache, &name);
		pthread_mutex_lock(&remote->lock);
		struct block *block = block_find(remote, id, index);
		if (block && block->state == BLOCK_READY)
			block->is_suspect = true;
		pthread_mutex_unlock(&remote->lock);
	}
}

int remote_open(const struct remote_options *options, struct pack_source **out)
{
	struct remote *remote = malloc(sizeof(*remote));
	struct why why;

	if (!remote)
		return -ENOMEM;
	*remote = (struct remote){ .source = { .read = read_pack,
					       .prefetch = prefetch,
					       .reject = reject },
				   .options = *options,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .queued = PTHREAD_COND_INITIALIZER };
	for (size_t i = 0; i < BLOCK_COUNT; i++)
		pthread_cond_init(&remote->blocks[i].arrived, NULL);
	if (cache_file_open(&remote->cache, options->cache_bytes, &why))
		log_line(LOG_WARNING, "%s", why.text);
	*out = &remote->source;
	return 0;
}

void remote_stop(struct pack_source *source)
{
	if (source)
		remote_of(source)->closing = true;
}

void remote_close(struct pack_source *source)
{
	if (!source)
		return;

	struct remote *remote = remote_of(source);
	fetchers_stop(remote);
	for (size_t i = 0; i < BLOCK_COUNT; i++)
		free(remote->blocks[i].bytes);
	cache_file_close(&remote->cache);
	free(remote);
}
