/*
 * What the kernel may hold in its cache that the volume cannot know of.
 *
 * The daemon never hears that a shared mapping has made a page dirty. But the
 * kernel can dirty only a page that it has, and it has only those that a READ
 * or a WRITE has carried. So a hole that never went through its cache is
 * certainly still a hole, and this file remembers the others.
 *
 * It also remembers the directories whose cached listing has an old "..".
 * It may remember too much, but never too little.
 *
 * Threads: any. Its lock comes before the volume's.
 */
#ifndef FS_FUSE_KERNEL_CACHE_H
#define FS_FUSE_KERNEL_CACHE_H

#include <pthread.h>

#include "base/ranges.h"
#include "fs/files/files.h"

struct kernel_cache {
	pthread_mutex_t lock;
	struct ranges pages; /* by inode number */
	/* Memory ran out, so every hole of every file counts as cached. */
	bool is_everything;
};

#define KERNEL_CACHE_INIT                                                      \
	{                                                                      \
		.lock = PTHREAD_MUTEX_INITIALIZER                              \
	}

/*
 * Records the pages of zeros among bytes that a READ or a WRITE carries through
 * the page cache.
 */
void kernel_cache_note_bytes(struct kernel_cache *cache, uint64_t ino,
			     uint64_t offset, const void *bytes, size_t size);

/*
 * Call the first before a truncation or a hole punch, and the second after it
 * has succeeded. The kernel keeps the partial pages at the edges, which may
 * become holes, and drops the pages between them.
 */
void kernel_cache_note_zeroing(struct kernel_cache *cache, uint64_t ino,
			       struct range bytes);
void kernel_cache_note_zeroed(struct kernel_cache *cache, uint64_t ino,
			      struct range bytes);

/* Narrows `pages` to the first stretch of them that may be a cached hole. */
bool kernel_cache_find_holes(struct kernel_cache *cache, uint64_t ino,
			     struct range *pages);

/* Records that a directory has a new parent. */
void kernel_cache_note_move(struct kernel_cache *cache, uint64_t directory);

/* Returns whether the directory has moved since the last call. */
bool kernel_cache_take_move(struct kernel_cache *cache, uint64_t directory);

/*
 * Call after a FORGET. The kernel drops an inode's cached pages together with
 * its last reference to the inode.
 */
void kernel_cache_forget(struct kernel_cache *cache, struct volume *volume,
			 uint64_t ino);

#endif
