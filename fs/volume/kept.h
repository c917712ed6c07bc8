/*
 * Keeps users out of the free space that is kept for root: the blocks that the
 * host reserves, and `keep_free_bytes` more.
 *
 * The host cannot do that, since it sees only the daemon, and a commit holds
 * the changes of many. So a user's change is admitted only while the host has
 * room for it and for all that is pending. Whatever was admitted can then be
 * committed, and deleting is never refused here.
 */
#ifndef FS_VOLUME_KEPT_H
#define FS_VOLUME_KEPT_H

#include "fs/volume/space.h"

/* The first returns NULL without memory, and the last accepts NULL. */
struct kept *kept_new(void);
void kept_free(struct kept *kept);

/* Whether this thread may make such a change now. May drop the lock. */
bool kept_admits(struct volume *volume, enum need need);

/*
 * The same for growing the packs by `bytes`. If it returns true,
 * kept_end_growth() must follow once they have grown.
 */
bool kept_begin_growth(struct volume *volume, enum need need, uint64_t bytes);
void kept_end_growth(struct volume *volume, uint64_t bytes);

/* The rest must be called without the lock. */

uint64_t kept_free_bytes(struct volume *volume);
void kept_set_free_bytes(struct volume *volume, uint64_t bytes);

struct host_space {
	uint64_t bytes;		  /* 0 if the host does not tell */
	uint64_t free_bytes;	  /* for root */
	uint64_t available_bytes; /* for the changes of users */
};

/* The host's own space, whatever the cap. `out` is set even on failure. */
int kept_host_space(struct volume *volume, struct host_space *out);

/*
 * The same, where `free_bytes` is what this process can get. A host that does
 * not tell is taken to have room.
 */
struct host_space kept_usable_space(struct volume *volume);

/* How much of `bytes` would come from the space that is kept. */
uint64_t kept_shortfall(struct volume *volume, uint64_t bytes);

#endif
