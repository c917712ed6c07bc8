/*
 * A source of packs that lie in an object store. It fetches blocks of them when
 * they are read, reads ahead, and keeps them in memory and in a cache file.
 *
 * Threads: any number may read at once. A reader only waits, while other
 *          threads fetch, so it can give up at any moment (base/blocking.h).
 */
#ifndef FS_REMOTE_REMOTE_H
#define FS_REMOTE_REMOTE_H

#include "fs/objects/objects.h"
#include "fs/store/pack_source.h"

#define REMOTE_CACHE_BYTES_DEFAULT (4 * GIB)

struct remote_key {
	char text[96];
};

/* Any thread may call the functions, with `arg`. */
struct remote_options {
	struct objects *objects; /* borrowed */
	uint64_t cache_bytes;	 /* 0 for no cache file */
	const atomic_bool *stop; /* ends all waiting; may be NULL */
	/* Returns 0 if there is no such pack. */
	uint64_t (*pack_size)(void *arg, uint64_t id);
	/* The key must stand for these bytes and no others, for ever. */
	struct remote_key (*pack_key)(void *arg, uint64_t id);
	/*
	 * Hears of each failed request. Returns true if the object is at fault.
	 */
	bool (*note_failure)(void *arg, int err, const struct why *why);
	void *arg;
};

/* A cache file that cannot be opened is logged, and done without. */
int remote_open(const struct remote_options *options, struct pack_source **out);

/* Fails the reads that wait, and all later ones that would. Accepts NULL. */
void remote_stop(struct pack_source *source);

/* No read may be running. Accepts NULL. */
void remote_close(struct pack_source *source);

#endif
