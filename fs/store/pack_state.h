/* The packs that are being written, for the files behind fs/store/packs.h. */
#ifndef FS_STORE_PACK_STATE_H
#define FS_STORE_PACK_STATE_H

#include <pthread.h>
#include <sys/queue.h>

#include "base/util.h"
#include "fs/store/packs.h"

/* The host rewrites a whole block when one byte of it changes. */
enum { BLOCK_BYTES = 4096 };

struct pack {
	TAILQ_ENTRY(pack) link;
	uint64_t id;
	int fd;
	uint32_t allocated, used;
	uint32_t fence;		   /* P1: nothing is written before it again */
	uint32_t written_back;	   /* up to here the host was asked to write */
	uint32_t synced, recorded; /* `used`, at the last sync and commit */
	unsigned appending;
	unsigned writing;     /* runs being written that no sync waits for */
	unsigned awaited;     /* runs being written that a sync waits for */
	uint32_t zeroed;      /* the end of what zero_ahead() has written */
	unsigned small_syncs; /* how many in a row */
	uint64_t last_epoch;
	bool sealed, dirty;
	/* It takes no fresh runs, and no claim counts on it. */
	bool is_optimized;
};

TAILQ_HEAD(pack_list, pack);

struct packs {
	pthread_mutex_t resize_lock; /* taken first; held across I/O */
	pthread_mutex_t lock;
	pthread_cond_t written; /* a pack has no more awaited runs */
	int dir_fd;
	struct pack_bounds bounds;
	bool dir_dirty;
	bool may_zero;	 /* see zero_ahead() */
	bool is_zeroing; /* no run may be written meanwhile */
	pthread_cond_t zeroing_ended;
	uint64_t next_id;
	uint64_t claimed;
	struct pack_list active; /* by id */
};

/* Cutting a file within a block also makes the host write that block. */
static inline uint64_t whole_blocks(uint64_t bytes)
{
	return roundup(bytes, (uint64_t)BLOCK_BYTES);
}

static inline uint32_t next_offset(const struct pack *pack)
{
	return MAX(pack->used, pack->fence);
}

/* Closes an active pack. Needs the lock. */
void packs_forget(struct packs *packs, struct pack *pack);

int pack_cut_to(struct packs *packs, const struct pack *pack, uint32_t size);

#endif
