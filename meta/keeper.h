/*
 * Keeps the metadata copy current while there is room for it, and makes it
 * anew, a step at a time, when it is loose or gone. Private to meta/.
 *
 * Invariants:
 *   E1  Neither the copy nor its draft draws on the reserve. A copy that has
 *       no room to grow is discarded, durably, before its checkpoint ends.
 *   E2  The draft holds each page up to `drafted_pages` as the database has
 *       it, because checkpoints give it those that they write again.
 *
 * Threads: the writer's, but any may read `state` and `is_drafting`.
 */
#ifndef META_KEEPER_H
#define META_KEEPER_H

#include <stdatomic.h>

#include "meta/copy.h"

struct keeper {
	const struct meta_options *options;
	_Atomic enum copy_state state;
	atomic_bool is_drafting;
	struct copy *copy;   /* NULL unless the state is COPY_CURRENT */
	struct copy *former; /* a stale one, open until it is replaced */
	struct copy *draft;
	struct copy_closer closer;
	uint32_t drafted_pages;
	uint64_t fed_pages;	 /* by checkpoints, since the last step */
	uint64_t page_bytes;	 /* what a page is expected to take in a copy */
	uint64_t database_pages; /* at the last step */
	/* After a draft that did not fit, the next waits for one of these. */
	int64_t awaited_slack_bytes, retry_ns;
};

/* Starts with no copy. `options` is borrowed. */
void keeper_init(struct keeper *keeper, const struct meta_options *options);
void keeper_destroy(struct keeper *keeper);

/* Takes `copy`, which lacks nothing but what is in the WAL. */
void keeper_adopt(struct keeper *keeper, struct copy *copy);

/* Stops feeding the copy. Its file stays until a new one is whole. */
void keeper_distrust(struct keeper *keeper);

/* Frees the space of the draft. False if there was none. */
bool keeper_drop_draft(struct keeper *keeper);

/* Frees the space of the draft and of the copy. */
int keeper_discard(struct keeper *keeper);

/* Like keeper_discard(), but keeps a copy whose space would not come back. */
int keeper_give_up(struct keeper *keeper);

/* Call before a checkpoint. It notices if the copy's file was replaced. */
void keeper_check_name(struct keeper *keeper);

/* A checkpoint calls these. Neither fails for lack of space. */
int keeper_add_page(struct keeper *keeper, uint32_t number,
		    const uint8_t *page);
int keeper_seal(struct keeper *keeper, uint64_t commit, uint32_t pages);

/*
 * Call after a checkpoint that left `commit` in the database. If a new copy is
 * due, it writes the next part of that.
 */
int keeper_tend(struct keeper *keeper, uint64_t commit,
		enum meta_checkpoint how);

#endif
