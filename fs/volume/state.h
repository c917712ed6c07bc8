/*
 * The parts of an open volume, for fs/volume and fs/files.
 *
 * Calls change only memory, and each change belongs to the open epoch. A commit
 * swaps that for an empty one and writes it, now called the closing epoch, as
 * one transaction.
 *
 * Invariants:
 *   V1  Whatever differs from the database is cached, and stays cached until
 *       its epoch has committed. So the database can answer any cache miss.
 *   V2  Whenever the lock is free, memory holds a valid tree. An operation
 *       first does all that can fail, and then makes its changes in one go.
 *   V3  Nothing is evicted while the lock is held, so a pointer to a cached
 *       object is valid until the lock is next dropped.
 *   V4  A stored page that no slot maps is dead for ever. A slot may take a
 *       page only from another slot, or from a run of its own epoch.
 *
 * Locks are taken in this order: the reclaim mutex, the baton (commit.h), the
 * backing's mutex, and the volume's lock (lock.h), which the comments here call
 * "the lock". One lock covers the cache, the epochs, the encoders and the
 * committer because the swap needs them all at one moment. Every function in a
 * private header needs it held, unless its comment says otherwise.
 *
 * The lock is never held across I/O or a call to SQLite. A function that "may
 * miss" drops it to load what is not cached, and then returns MISSED. By V2 and
 * V3, the operation must start again from space_admit(). Such a function keeps
 * the lock only if it succeeds, so any other result ends the pointers'
 * validity.
 */
#ifndef FS_VOLUME_STATE_H
#define FS_VOLUME_STATE_H

#include <assert.h>
#include <sys/stat.h>

#include "fs/store/fetch.h"
#include "fs/store/packs.h"
#include "fs/store/tenure.h"
#include "fs/volume/cache.h"
#include "fs/volume/epoch.h"
#include "fs/volume/health.h"
#include "fs/volume/lock.h"
#include "fs/volume/policies.h"
#include "fs/volume/volume.h"

enum { ENCODERS_MAX = 16 };

/* This never leaves fs/volume and fs/files. */
enum { MISSED = -ERESTART };

#define RETRY_ON_MISS(call)                                                    \
	({                                                                     \
		int result_;                                                   \
		do                                                             \
			result_ = (call);                                      \
		while (result_ == MISSED);                                     \
		result_;                                                       \
	})

struct volume {
	/* These are fixed while the volume is open, or lock for themselves. */
	struct store *store;
	bool owns_store;
	struct tenure tenure;
	struct meta *meta;
	struct codec *codec;
	struct quota *quota;
	struct packs *packs;
	struct pack_files pack_files;
	struct fetcher *fetcher;
	pthread_t threads[ENCODERS_MAX + 2];
	unsigned thread_count;
	struct health health; /* needs no lock */

	/* The lock guards these, which the operations on files work with. */
	struct volume_lock lock;
	struct cache cache;
	struct epochs epochs;
	struct volume_policies policies; /* but for `changes` */
	int clock_fd;			 /* of clock.h; negative if read-only */
	bool keeps_directory_times;

	/*
	 * Each of these is defined in the file that owns it, which also says
	 * what guards it.
	 */
	struct committer *committer; /* commit.c */
	struct encoders *encoders;   /* encode.c */
	struct readers *readers;     /* readers.c */
	struct space *space;	     /* space.c */
	struct caps *caps;	     /* cap.c */
	struct kept *kept;	     /* kept.c */
	struct backing *backing;     /* backing.c */
	struct reclaim *reclaim;     /* reclaim.h */
	struct reclaimer *reclaimer; /* reclaimer.c */
};

#endif
