/*
 * Copies one commit of a store's metadata, to be the metadata of a new store.
 */
#ifndef META_CLONE_H
#define META_CLONE_H

#include "meta/meta.h"

/*
 * Is told how far the copying has come. If it fails, the copying ends with that
 * error.
 */
typedef int meta_clone_watch(void *arg, uint64_t done_bytes,
			     uint64_t total_bytes);

/*
 * Writes the database that `frozen` sees into a directory that has none. It
 * does not sync the file, so that the caller can first let go of `frozen`.
 */
int meta_clone_begin(struct meta_db *frozen, const struct meta_options *to,
		     meta_clone_watch *watch, void *arg);

/*
 * Turns that database into the metadata of a cleanly closed store: it gets a
 * metadata copy, rows of dead packs are deleted, and all other packs count as
 * sealed. Gives the commit that it then holds.
 */
int meta_clone_finish(const struct meta_options *to, uint64_t *commit_out);

#endif
