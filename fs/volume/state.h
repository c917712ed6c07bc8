/*
 * What the files of fs/core share. Private to them.
 *
 * Calls change only memory: the open epoch. A commit swaps it for an empty one
 * and writes it, now the closing epoch, as one transaction.
 *
 * Invariants:
 *   V1  Whatever differs from the database is cached, and stays cached until
 *       its epoch has committed. So a miss may always ask the database.
 *   V2  Whenever `lock` is free, memory holds a valid tree. An operation first
 *       gathers all that can fail, and then changes things in one go.
 *   V3  Nothing is evicted while `lock` is held, so a pointer to a cached
 *       object is good until the lock is next dropped.
 *   V4  A stored page that no slot maps is dead for ever: a slot may take a
 *       page only from another slot, or from a run of its own epoch.
 *
 * Locks, in order: `reclaim_lock`, the baton (commit.h), `backing_lock`,
 * `lock`. The last is never held across compression, a pack's I/O or a sync.
 * Unless it says otherwise, every function in a private header needs it held.
 */
#ifndef FS_VOLUME_STATE_H
#define FS_VOLUME_STATE_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/tree.h"
#include "fs/store/fetch.h"
#include "fs/store/packs.h"
#include "fs/store/reserve.h"
#include "fs/store/tenure.h"
#include "fs/volume/cache.h"
#include "fs/volume/credit.h"
#include "fs/volume/dirty.h"
#include "fs/volume/volume.h"
#include "fs/volume/waste.h"

struct epoch {
	uint64_t number;
	int64_t begun_ns;	    /* of its first change; 0 while empty */
	struct cached_list changed; /* inodes, entries and segments */
	struct cached_list copies;  /* of those, as they were at the swap */
	struct cached_list runs;    /* new ones */
	struct cached_list moves;   /* new places for old ones */
	uint64_t objects, bytes;    /* in memory, of all but the copies */
	uint64_t written_pages, freed_pages;
	/* For budget.c: what its slots cost, and the last that changed. */
	uint64_t new_extents, leaves;
	uint64_t last_old_slot, last_new_slot;
	uintptr_t last_address;
	uint64_t pack_bytes; /* appended for its runs and moves */
	struct dirty_queue queue;
	size_t queued_pages;
	size_t unencoded_pages; /* queued, or with an encoder */
};

enum { ENCODERS_MAX = 16 };

struct volume {
	/* Fixed while the volume is open, or with locks of their own. */
	struct store *store;
	bool owns_store;
	struct tenure tenure;
	struct meta *meta;
	struct codec *codec;
	struct packs *packs;
	struct pack_files pack_files;
	struct fetcher *fetcher;
	struct reserve reserve;
	struct reserve backing;	      /* of the credits */
	pthread_mutex_t backing_lock; /* for filling and trimming it */
	struct io_room pack_room;     /* lets packs draw on the reserve */
	pthread_t threads[ENCODERS_MAX + 2];
	unsigned thread_count, encoder_count;
	_Atomic uint64_t errors;
	_Atomic uint64_t
		commit_bytes; /* of the reserve, that epochs count on */
	atomic_uint lock_waiters;

	pthread_mutex_t reclaim_lock;
	struct waste waste;
	bool sweeping;
	uint64_t swept_ino;

	pthread_mutex_t lock;	 /* for all the rest */
	pthread_cond_t progress; /* of an encoder, a commit or reclaim */
	pthread_cond_t wake_encoder, wake_committer, wake_reclaimer;
	struct meta_db *reader;
	struct cache cache;
	uint64_t next_missed_ino; /* if inodes are asked for in order */
	struct tree holds;
	struct credits credits;
	uint64_t asked_pages; /* that calls of fallocate(2) are finding space
				 for */
	struct dirty_queue spare_pages;
	uint64_t next_ino, next_cookie, next_run;

	struct epoch epochs[2];
	struct epoch *open;
	struct epoch *closing; /* NULL between commits */
	uint64_t committed_epoch;
	struct meta_counters counters; /* as committed */
	uint64_t dead_bytes, database_bytes;
	int64_t changed_ns; /* when any change was last admitted */
	int64_t written_ns; /* and one that needs more space */
	int64_t pack_deleted_ns, checkpointed_ns;
	uint64_t wal_bytes; /* committed since the last checkpoint */
	int64_t reserve_tended_ns, lack_logged_ns;
	LIST_HEAD(, pack_pins) pins;
	unsigned frozen_views, baton_waiters;
	int encode_err,
		commit_err; /* of the last try, which will be repeated */
	bool baton_taken, commit_wanted, committer_sleeps;
	bool reclaim_wanted, sweep_wanted, reclaiming, untidy;
	bool latched, stopping, closed;
};

/* These four take and drop the lock. Leaving counts and returns `result`. */
void volume_enter(struct volume *volume);
int64_t volume_leave_with(struct volume *volume, int64_t result);
int volume_leave(struct volume *volume, int result);

/* Lets others in between two steps of long work. */
void volume_pause(struct volume *volume);

/* Whether an operation that failed so can simply be tried again later. */
bool error_is_passing(int err);

/* Returns `err`, and latches the volume unless that is 0 or passing. */
int volume_latch(struct volume *volume, int err, const char *doing);

#endif
