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

struct remote_pack {
	char key[96]; /* names these bytes and no others, for ever */
	uint64_t size;
};

struct remote_options {
	struct objects *objects; /* borrowed */
	/* Returns false if there is no such pack. Any thread may call it. */
	bool (*find_pack)(void *arg, uint64_t id, struct remote_pack *out);
	void *arg;
	uint64_t cache_bytes; /* 0 for no cache file */
};

/* A cache file that cannot be opened is logged, and done without. */
int remote_open(const struct remote_options *options, struct pack_source **out);

/* Fails the reads that wait, and all later ones that would. Accepts NULL. */
void remote_stop(struct pack_source *source);

/* No read may be running. Accepts NULL. */
void remote_close(struct pack_source *source);

#endif
