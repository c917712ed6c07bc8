/* An epoch holds all the changes that one commit will write. */
#ifndef FS_VOLUME_EPOCH_H
#define FS_VOLUME_EPOCH_H

#include "fs/volume/cache.h"
#include "fs/volume/dirty.h"
#include "meta/policy.h"

struct epoch {
	uint64_t number;
	int64_t begun_ns;	    /* of its first change; 0 while empty */
	struct cached_list changed; /* inodes, entries and segments */
	struct cached_list copies;  /* of those, as they were at the swap */
	struct cached_list runs;    /* new runs */
	struct cached_list moves;   /* new places for old runs */
	uint64_t objects, bytes;    /* in memory, not counting the copies */
	uint64_t written_pages, freed_pages;
	uint64_t pack_bytes; /* appended for its runs and moves */
	struct dirty_queue queue, deferred_queue;
	size_t queued_pages; /* in both queues */
	size_t deferred_pages;
	size_t unencoded_pages;	     /* queued, or being encoded */
	bool changes_policy;	     /* the store's, or a file's */
	struct policy stored_policy; /* set only if it does */

	/* What budget.c has counted, and the last slot that it counted. */
	uint64_t new_extents, leaves;
	uint64_t last_old_slot, last_new_slot;
	uintptr_t last_address;
};

/* The numbers that the next new inode, directory entry and run will get. */
struct next_ids {
	uint64_t ino, cookie, run;
};

struct epochs {
	struct epoch *open;
	struct epoch *closing; /* NULL between commits */
	struct epoch both[2];
	struct next_ids next;
	struct dirty_queue spare_pages; /* kept by dirty.c for reuse */
	size_t deferred_pages_max;	/* dirty.c adapts it to the disk */
};

void epochs_init(struct epochs *epochs);

/* Makes the open epoch the closing one, and opens an empty one. */
void epochs_swap(struct epochs *epochs);

/* How many pages of both epochs have yet to reach a pack. */
size_t epochs_unencoded_pages(const struct epochs *epochs);

/* How many of those are deferred (see dirty.h). */
size_t epochs_deferred_pages(const struct epochs *epochs);

#endif
