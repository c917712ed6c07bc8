/* One moment of a store's metadata, as the metadata of another store. */
#ifndef META_CLONE_H
#define META_CLONE_H

#include "meta/meta.h"

/* Told how far the copying has come. A failure ends it and is returned. */
typedef int meta_clone_watch(void *arg, uint64_t done_bytes,
			     uint64_t total_bytes);

/*
 * Writes the database that `frozen` sees into a directory that has none. It
 * does not sync the file, so that the caller can first let go of `frozen`.
 */
int meta_clone_begin(struct meta_db *frozen, const struct meta_options *to,
		     meta_clone_watch *watch, void *arg);

/*
 * Makes that the metadata of a store at rest, with a copy, no dead pack and
 * every other one sealed. Gives the commit that it then holds.
 */
int meta_clone_finish(const struct meta_options *to, uint64_t *commit_out);

#endif
