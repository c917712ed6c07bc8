/*
 * The blocks that are in memory or on their way. reader.c asks for them and
 * copies from them, and fetchers.c fills them.
 */
#ifndef FS_REMOTE_BLOCKS_H
#define FS_REMOTE_BLOCKS_H

#include <pthread.h>

#include "fs/remote/cache_file.h"
#include "fs/remote/remote.h"

enum {
	BLOCK_COUNT = 192,
	/*
	 * Blocks that nobody waits for yet may take no more places than this.
	 */
	AHEAD_BLOCKS_MAX = BLOCK_COUNT / 2,
	REQUEST_BLOCKS_MAX = 8,
	FETCHERS_MAX = BLOCK_COUNT,
};

/*
 * A failed read is repeated at once, page by page, by the volume and by the
 * kernel. For this long those fail too, and do not each wait out the retries.
 */
#define FAILURE_KEPT_NS (500 * MS_NS)

enum block_state {
	BLOCK_FREE,
	BLOCK_QUEUED,
	BLOCK_FETCHING, /* its bytes belong to a fetcher, without the lock */
	BLOCK_READY,
	BLOCK_FAILED,
	BLOCK_DAMAGED, /* but parts of it may be readable by themselves */
};

struct block {
	enum block_state state;
	uint64_t pack, index;
	uint8_t *bytes;
	size_t size;
	unsigned
		readers; /* who wait for it or copy from it, so that it stays */
	bool is_wanted;	 /* by a reader, and not only by reading ahead */
	unsigned streak; /* how many blocks were read in a row up to it */
	uint64_t used;	 /* orders the queue, and then eviction */
	bool is_suspect; /* a page in it failed its check */
	int64_t arrived_ns;
	pthread_cond_t arrived;
};

struct remote {
	struct pack_source source;
	struct remote_options options;
	struct cache_file cache;
	atomic_bool closing;

	pthread_mutex_t lock; /* guards all below */
	struct block blocks[BLOCK_COUNT];
	uint64_t clock;
	pthread_cond_t queued;
	pthread_t fetchers[FETCHERS_MAX];
	unsigned fetcher_count, idle_fetchers;
	int64_t answered_ns; /* when a request last succeeded */
	int64_t outage_ns;   /* when one last failed with none succeeding */
};

/* These need the lock. Returns NULL if the block is in no place. */
struct block *block_find(struct remote *remote, uint64_t pack, uint64_t index);

/* Has the queued blocks fetched. Returns -ENOMEM if no thread can start. */
int fetchers_wake(struct remote *remote);

/* These are called without the lock. */
void fetchers_stop(struct remote *remote);
struct sha256 block_name(const struct remote *remote,
			 const struct remote_key *key, uint64_t index);

#endif
