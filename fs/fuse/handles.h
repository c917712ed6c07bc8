/*
 * Open files. Every handle goes through the kernel's page cache, so that the
 * kernel orders all the ways to reach a page.
 *
 * A file's only handle may fill that cache unasked. Whatever could change the
 * file needs a handle, so making new ones wait keeps those pages right.
 *
 * Threads: any.
 */
#ifndef FS_FUSE_HANDLES_H
#define FS_FUSE_HANDLES_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/ranges.h"
#include "base/tree.h"

struct handle_counts {
	unsigned all, writable;
	unsigned mappable; /* a shared mapping can dirty pages through these */
};

struct open_file {
	struct tree_node node;
	struct handle_counts counts;
	bool is_being_filled;
	struct ranges promised; /* pages that had credit at a write-back */
	/* The write-backs of mapped pages that failed, and why the last did. */
	_Atomic uint64_t losses;
	atomic_int loss_err;
};

struct handle {
	struct tree_node node;
	struct open_file *file;
	bool is_writable, is_mappable, is_sync;
	bool is_first;		/* of its file in a while */
	uint64_t losses_before; /* of its file, when it was opened */
	_Atomic uint64_t next_page, prefetched_page; /* of a sequential read */
};

enum { HANDLES_REMEMBERED = 1 << 15 };

struct handles {
	pthread_mutex_t lock;
	pthread_cond_t filled;
	struct tree files, handles;
	struct ranges lost; /* the numbers of the inodes that have had losses */
	atomic_uint mappable; /* of all files */
	/* Those whose pages the kernel probably has: a guess will do. */
	uint32_t cached_inos[HANDLES_REMEMBERED];
};

#define HANDLES_INIT                                                           \
	{                                                                      \
		.lock = PTHREAD_MUTEX_INITIALIZER,                             \
		.filled = PTHREAD_COND_INITIALIZER                             \
	}

/* `flags` are open(2)'s. NULL without memory. */
struct handle *handle_open(struct handles *handles, uint64_t ino, int flags);
void handle_close(struct handles *handles, struct handle *handle);

struct handle_counts handles_of(struct handles *handles, uint64_t ino);

void handles_note_promised(struct handles *handles, struct open_file *file,
			   struct range pages);
bool handles_was_promised(struct handles *handles, struct open_file *file,
			  uint64_t page);

/* Whether this is the first loss of the file since it was mounted. */
bool handles_note_loss(struct handles *handles, uint64_t ino);

/* If it returns true, handle_end_fill() must follow. */
bool handle_begin_fill(struct handles *handles, struct handle *handle);
void handle_end_fill(struct handles *handles, struct handle *handle);

/* The kernel need not release what is open when the mount ends. */
void handles_close_all(struct handles *handles);

#endif
