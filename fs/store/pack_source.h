/*
 * Where the bytes of packs come from when they are not files in the store's
 * own directory, as for a mounted backup. fs/store/pack_files.h sends every
 * read here, so nothing above it knows the difference.
 *
 * Threads: any number call at once, and none holds the volume's lock.
 */
#ifndef FS_STORE_PACK_SOURCE_H
#define FS_STORE_PACK_SOURCE_H

#include <stddef.h>
#include <stdint.h>

struct pack_source {
	/* Reads exactly `size` bytes. Returns -EINTR if the caller has left. */
	int (*read)(struct pack_source *source, uint64_t pack, void *bytes,
		    size_t size, uint64_t offset);
	/* Says that a range will be read soon. It must not wait. */
	void (*prefetch)(struct pack_source *source, uint64_t pack,
			 uint64_t offset, uint64_t size); /* may be NULL */
	/* Says that a range failed its check, so that no cache keeps it. */
	void (*reject)(struct pack_source *source, uint64_t pack,
		       uint64_t offset, uint64_t size); /* may be NULL */
};

#endif
