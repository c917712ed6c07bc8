/*
 * Open files. Every handle goes through the kernel's page cache, so that the
 * kernel orders reads, writes and mappings of the same page.
 *
 * While a file has only one handle, the daemon may push the file's pages into
 * that cache before the kernel asks for them. This is called a fill. Every
 * change to a file needs a handle, and new handles wait for the fill to end, so
 * the pushed pages cannot be stale.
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
#include "fs/fuse/readahead.h"

/* Only a file of up to this size is filled. */
enum { FILL_PAGES = 32 };

struct handle_counts {
	unsigned all, writable;
	unsigned mappable; /* a shared mapping can dirty pages through these */
};

struct open_file {
	struct tree_node node;
	struct handle_counts counts;
	uint64_t writable_opens; /* since the file last had no handle */
	bool is_being_filled;
	/* A user who is not root has had a mappable handle. */
	atomic_bool is_mapped_by_user;
	/*
	 * Pages that still had space reserved by fallocate(2) when the kernel
	 * first wrote them back.
	 */
	struct ranges promised;
	/*
	 * How many write-backs of mapped pages have failed, and the last error.
	 */
	_Atomic uint64_t losses;
	atomic_int loss_err;
};

struct handle {
	struct tree_node node;
	struct open_file *file;
	bool is_writable, is_mappable, is_sync, keeps_atime;
	atomic_bool repeats_listing; /* see ops_listing.c */
	/*
	 * The file has not been opened lately, so the kernel probably has none
	 * of its pages.
	 */
	bool is_first;
	/* The file's `losses` when this handle was opened. */
	uint64_t losses_before;
	struct readahead readahead;
};

enum { HANDLES_REMEMBERED = 1 << 15 };

struct handles {
	pthread_mutex_t lock;
	pthread_cond_t filled;
	struct tree files, handles;
	/* The numbers of the inodes that have lost a write-back. */
	struct ranges lost;
	atomic_uint readahead_windows;
	atomic_uint mappable; /* the total over all files */
	/*
	 * A hash table of recently opened inodes, whose pages the kernel
	 * probably still has. A wrong guess only costs time.
	 */
	uint32_t cached_inos[HANDLES_REMEMBERED];
};

#define HANDLES_INIT                                                           \
	{                                                                      \
		.lock = PTHREAD_MUTEX_INITIALIZER,                             \
		.filled = PTHREAD_COND_INITIALIZER                             \
	}

/* `flags` are those of open(2). Returns NULL if memory runs out. */
struct handle *handle_open(struct handles *handles, uint64_t ino, int flags);
void handle_close(struct handles *handles, struct handle *handle);

struct handle_counts handles_of(struct handles *handles, uint64_t ino);

/* Whether the mount has just one handle, of any file. */
bool handles_is_one_open(struct handles *handles);

/*
 * Returns a number that stays the same for as long as the file's contents do,
 * or 0 if a handle is open that could change them.
 */
uint64_t handle_file_version(struct handles *handles,
			     const struct handle *handle);

void handles_note_promised(struct handles *handles, struct open_file *file,
			   struct range pages);
bool handles_was_promised(struct handles *handles, struct open_file *file,
			  uint64_t page);

/*
 * Records a lost write-back. Returns whether it is the file's first during this
 * mount.
 */
bool handles_note_loss(struct handles *handles, uint64_t ino);

/*
 * Starts a fill if this is the file's only handle. If it returns true,
 * handle_end_fill() must follow.
 */
bool handle_begin_fill(struct handles *handles, struct handle *handle);
void handle_end_fill(struct handles *handles, struct handle *handle);

/* The kernel may end a mount without sending RELEASE for every handle. */
void handles_close_all(struct handles *handles);

#endif
