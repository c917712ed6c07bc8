/*
 * The metadata copy: the database's pages, compressed and appended as each
 * checkpoint writes them. Replayed up to a seal, they give the database of
 * that checkpoint. Format: docs/format.md, "The metadata copy".
 *
 * Invariants:
 *   K1  A seal is written only once all before it is durable.
 *   K2  The file is replaced only by a whole one, made from sound pages.
 *
 * Threads: one at a time.
 */
#ifndef META_COPY_H
#define META_COPY_H

#include "meta/meta.h"

struct copy;

/* Opens at the last seal. -EUCLEAN if there is none, or no file. */
int copy_open(const struct meta_options *options, struct copy **out);

/* Writes the copy anew from the database file, which holds `commit`. */
int copy_create(const struct meta_options *options, uint64_t commit,
		struct copy **out);

/* Accepts NULL. */
void copy_close(struct copy *copy);

/* Leaves only the label, for a copy that is stale and cannot be remade. */
int copy_discard(const struct meta_options *options);

/* After -ENOSPC or -EDQUOT, either can be called again. */
int copy_add_page(struct copy *copy, uint32_t number, const uint8_t *page);
int copy_seal(struct copy *copy, uint64_t commit, uint32_t database_pages);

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

#endif
