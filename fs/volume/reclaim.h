/*
 * Returns dead space to the host: sweeps orphans, moves what is live out of
 * wasteful packs, deletes dead ones and shrinks the metadata.
 */
#ifndef FS_VOLUME_RECLAIM_H
#define FS_VOLUME_RECLAIM_H

#include "fs/volume/state.h"
#include "fs/volume/waste.h"

/* How much waste to put up with. Moving bytes costs as much as writing them. */
enum reclaim_level {
	RECLAIM_BUSY,
	RECLAIM_IDLE,
	RECLAIM_EMPTIED, /* every pack that is mostly dead */
	RECLAIM_DISK_FULL,
	RECLAIM_THOROUGH,
	RECLAIM_EVEN_LINKED, /* which may take more space than it returns */
};

/* The sweep finishes the trimming that operations have left; see trim.h. */
enum sweep_state {
	SWEEP_DONE,
	SWEEP_WANTED,
	SWEEP_RUNNING,
	SWEEP_RUNNING_BEHIND, /* more work came meanwhile, so another follows */
};

/* The volume's lock guards all of this. */
struct reclaim {
	/* One thread reclaims at a time, and holds this for a whole step. */
	pthread_mutex_t mutex;
	pthread_t holder;
	struct waste waste;
	enum sweep_state sweep;
	uint64_t swept_ino; /* the running sweep has finished up to here */
	LIST_HEAD(, pack_pins) pins;
};

/* These two need no lock. The first returns NULL without memory. */
struct reclaim *reclaim_new(void);
void reclaim_free(struct reclaim *reclaim);

/* Whether this thread holds the reclaim mutex. It is meant for assertions. */
bool reclaim_is_mine(const struct volume *volume);

/* Without the lock. Returns 1 after a bounded step with more to do. */
int reclaim_step(struct volume *volume, enum reclaim_level level);

/*
 * Without the lock. Looks at the host anew, and says whether a step would now
 * move a pack.
 */
bool reclaim_would_move(struct volume *volume, enum reclaim_level level);

/* Whether so much space is dead, or about to be, that writers should wait. */
bool reclaim_is_behind(const struct volume *volume);

#endif
