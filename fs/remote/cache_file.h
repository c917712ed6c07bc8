/*
 * Blocks that were fetched, in one sparse file that all of a user's mounts
 * share. The file is a row of sets, each a page of tags and then its blocks. A
 * block's name decides its set, so the file cannot outgrow its size.
 *
 * Nothing is locked or synced. A tag has a checksum of its block, so whatever
 * a race, a crash or damage leaves is only a miss.
 *
 * Threads: any number may call at once.
 */
#ifndef FS_REMOTE_CACHE_FILE_H
#define FS_REMOTE_CACHE_FILE_H

#include <stdbool.h>

#include "base/log.h"
#include "base/sha256.h"

enum { BLOCK_BYTES = 256 * KIB };

/* With no sets, it holds nothing. */
struct cache_file {
	int fd;
	uint64_t set_count;
};

int cache_file_open(struct cache_file *file, uint64_t max_bytes,
		    struct why *why);
void cache_file_close(struct cache_file *file);

/* `bytes` is undefined after a miss. */
bool cache_file_get(const struct cache_file *file, const struct sha256 *name,
		    void *bytes, size_t size);
void cache_file_put(const struct cache_file *file, const struct sha256 *name,
		    const void *bytes, size_t size);
void cache_file_drop(const struct cache_file *file, const struct sha256 *name);

#endif
