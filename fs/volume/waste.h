/*
 * Finds the packs that are worth moving, and the dead bytes that are held:
 * those that moving would not return, because the pack is linked elsewhere, is
 * pinned or cannot be read.
 *
 * The state is guarded by the volume's lock. Only a holder of the reclaim mutex
 * changes it, so all of these functions need both locks.
 */
#ifndef FS_VOLUME_WASTE_H
#define FS_VOLUME_WASTE_H

#include "base/tree.h"
#include "fs/volume/kept.h"
#include "meta/rows.h"

/* What is known of a pack that has dead bytes, beyond its row. */
struct pack_note {
	struct tree_node node;
	int64_t probed_ns;
	uint32_t linked_bytes;	     /* as of then */
	uint32_t held_bytes;	     /* its part of the sum in struct waste */
	uint32_t weighed_live_bytes; /* when reweigh.h last went through it */
	bool is_stuck;		     /* too damaged to move */
};

/* Starts zeroed. */
struct waste {
	struct tree notes;
	uint64_t note_count;
	uint64_t held_bytes;
	uint64_t linked_bytes; /* the part of those that links hold */
	int64_t surveyed_ns;
	uint64_t solid_pages_at_open;
};

struct waste_rules {
	unsigned pack_percent; /* that moving a pack must return */
	bool ignore_links;
};

enum { PLAN_PACKS = 128 };

struct waste_plan {
	int count;
	struct meta_pack packs[PLAN_PACKS]; /* sealed; the best first */
	bool should_seal; /* an active pack is worth moving too */
};

/* Looks at every pack, and brings `held_bytes` up to date. Drops the lock. */
int waste_survey(struct volume *volume, const struct waste_rules *rules,
		 struct waste_plan *out);

/* Asks the host again whether the pack is linked. Drops the lock. */
void waste_probe(struct volume *volume, struct pack_note *note);

bool waste_is_worth_moving(const struct volume *volume,
			   const struct meta_pack *pack,
			   const struct pack_note *note,
			   const struct waste_rules *rules);

/*
 * The host's space within the cap, where `free_bytes` is what this process can
 * get. Does not need the reclaim mutex. Drops the lock.
 */
struct host_space waste_host_space(struct volume *volume);

/*
 * Finds or makes a note, which lasts until waste_forget(). Returns NULL without
 * memory.
 */
struct pack_note *waste_note(struct waste *waste, uint64_t id);

/* Call this once a pack has been deleted. */
void waste_forget(struct waste *waste, uint64_t id);

void waste_clear(struct waste *waste);

/*
 * Calls `visit` for each pack until it returns other than 0, and returns that.
 * `visit` may drop the lock. Needs no the reclaim mutex.
 */
int waste_each_pack(struct volume *volume,
		    int (*visit)(struct volume *volume,
				 const struct meta_pack *pack, void *arg),
		    void *arg);

#endif
