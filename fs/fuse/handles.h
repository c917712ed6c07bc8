/*
 * Open files, and which of them may bypass the kernel's page cache.
 *
 * Writing past the cache is several times faster, but rules out shared mmap
 * and leaves cached pages stale. So only write-only handles do it, of a file
 * that nobody has open otherwise; opening one drops the cache. If a cached
 * handle comes meanwhile, each of their writes must invalidate its range.
 *
 * A file's only handle may also fill that cache unasked. Whatever could change
 * the file needs a handle, so making new ones wait keeps those pages right.
 *
 * Threads: any.
 */
#ifndef FS_FUSE_HANDLES_H
#define FS_FUSE_HANDLES_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/tree.h"

struct open_file {
	struct tree_node node;
	unsigned cached_handles, direct_handles;
	atomic_uint mappable_handles; /* a shared mapping can dirty its pages */
	bool is_being_filled;
	atomic_bool is_shared; /* by both kinds of handle */
};

struct handle {
	struct tree_node node;
	struct open_file *file;
	bool is_direct, is_mappable, is_sync;
	bool is_first; /* of its file in a while */
	_Atomic uint64_t next_page, prefetched_page; /* of a sequential read */
};

enum { HANDLES_REMEMBERED = 1 << 15 };

struct handles {
	pthread_mutex_t lock;
	pthread_cond_t filled;
	struct tree files, handles;
	/* Those whose pages the kernel probably has: a guess will do. */
	uint32_t cached_inos[HANDLES_REMEMBERED];
};

#define HANDLES_INIT                                                           \
	{                                                                      \
		.lock = PTHREAD_MUTEX_INITIALIZER,                             \
		.filled = PTHREAD_COND_INITIALIZER                             \
	}

/* `flags` are open(2)'s. NULL without memory. */
struct handle *handle_open(struct handles *handles, uint64_t ino, int flags,
			   bool may_be_direct);
void handle_close(struct handles *handles, struct handle *handle);

bool handles_may_be_mapped(struct handles *handles, uint64_t ino);

/* If it returns true, handle_end_fill() must follow. */
bool handle_begin_fill(struct handles *handles, struct handle *handle);
void handle_end_fill(struct handles *handles, struct handle *handle);

/* The kernel need not release what is open when the mount ends. */
void handles_close_all(struct handles *handles);

#endif
