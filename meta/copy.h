/*
 * The metadata copy: the database's pages, compressed and appended as each
 * checkpoint writes them. Replayed up to a seal, they give the database of
 * that checkpoint. Format: docs/format.md, "The metadata copy".
 *
 * Invariants:
 *   K1  A seal is written only once all before it is durable.
 *   K2  The file is replaced only by a whole one, made from sound pages.
 *   K3  A seal starts a block, and nothing is written to that block once it is
 *       synced. So a write that a power cut tears harms no earlier seal.
 *
 * Threads: one at a time.
 */
#ifndef META_COPY_H
#define META_COPY_H

#include <pthread.h>

#include "meta/meta.h"

struct copy;

/* Opens at the last seal. -EUCLEAN if there is none, or no file. */
int copy_open(const struct meta_options *options, struct copy **out);

/* Starts an empty copy under the name COPY_DRAFT_FILE. */
int copy_draft_begin(const struct meta_options *options, struct copy **out);

/* Accepts NULL. */
void copy_close(struct copy *copy);

/*
 * Closing a deleted file frees its blocks, which is slow for a large one. So
 * that is done on another thread.
 */
struct copy_closer {
	pthread_t thread;
	bool is_running;
};

/* copy_close(), on a thread of its own if the file is large. */
void copy_close_later(struct copy_closer *closer, struct copy *copy);
void copy_closer_wait(struct copy_closer *closer);

/* Leaves only the label, or no file if even that has no room. */
int copy_discard(const struct meta_options *options);

/* Returns 1 if only the label is left, and 0 if not. */
int copy_is_discarded(const struct meta_options *options);

/* Whether `name` still leads to this copy's file. */
bool copy_has_name(const struct copy *copy, const char *name);

/* These give -ENOSPC also when `copy_may_grow` of the options says no. */
int copy_add_page(struct copy *copy, uint32_t number, const uint8_t *page);
int copy_seal(struct copy *copy, uint64_t commit, uint32_t database_pages);

/* Syncs what has been written, so that a later seal has less to wait for. */
int copy_sync(struct copy *copy);

uint64_t copy_file_bytes(const struct copy *copy);

/* The size of the database at the last seal. */
uint64_t copy_database_bytes(const struct copy *copy);

/* What a page took on average when the copy was new. */
uint64_t copy_page_bytes(const struct copy *copy);

/* What the last seal holds. */
uint64_t copy_commit(const struct copy *copy);

/* Whether a new copy would save at least `percent` of its own size. */
bool copy_is_loose(const struct copy *copy, unsigned percent);

struct copy_replay {
	uint64_t commit; /* of the last seal that could be reached */
	bool whole;	 /* no damage lay before a later seal */
};

/*
 * Checks the copy and, unless `database_fd` is -1, writes the database that it
 * holds to that empty file. -EUCLEAN if no seal can be reached.
 */
int copy_replay(const struct meta_options *options, int database_fd,
		struct copy_replay *out);

/*
 * Salvages a damaged copy into an empty file. It writes each page of the last
 * seal that the damage cannot have outdated, and zeros for the others. With no
 * seal, the commit is 0.
 */
int copy_salvage(const struct meta_options *options, int database_fd,
		 uint64_t *commit_out);

#endif
