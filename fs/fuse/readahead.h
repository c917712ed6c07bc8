/*
 * Work that is done ahead of a handle that reads a file in order.
 *
 * The host is asked to read the packs a few megabytes ahead. On a mount without
 * root the kernel asks for only 128 KiB ahead, so the reader would still wait
 * for each request to be decoded. There the daemon also decodes a few windows
 * of pages ahead, and most requests are only a reply.
 *
 * A window is never stale. Every change to a file needs a writable handle. A
 * window is decoded only while the file has none, and is used only if none has
 * been opened since.
 *
 * Threads: any. The lock is never held across a call to the volume.
 */
#ifndef FS_FUSE_READAHEAD_H
#define FS_FUSE_READAHEAD_H

#include <pthread.h>
#include <stdatomic.h>

#include "fs/files/files.h"

enum {
	/* A smaller request is not part of a sequential read. */
	LARGE_READ_PAGES = 32,
	READAHEAD_WINDOWS = 4,
};

struct window {
	uint8_t *plain; /* NULL if the window is not in use */
	uint64_t first_page;
	uint64_t version; /* of the file, when decoding began */
	ssize_t bytes;	  /* what files_read() returned */
	bool is_decoding;
	unsigned users; /* threads that are decoding it or replying from it */
};

/* The state of one handle. */
struct readahead {
	pthread_mutex_t lock;
	pthread_cond_t changed; /* a window has lost a user */
	uint64_t start_page;	/* where the sequential read began */
	uint64_t next_page;	/* where it is expected to go on */
	uint64_t prefetched_page, decoded_page; /* the ends of the work ahead */
	struct window windows[READAHEAD_WINDOWS];
	atomic_uint *mount_windows; /* how many all handles have in use */
};

void readahead_init(struct readahead *ahead, atomic_uint *mount_windows);

/* Waits for the threads that are using its windows, and frees them. */
void readahead_destroy(struct readahead *ahead);

/* What is to be done for one READ. */
struct readahead_plan {
	/* If not NULL, this holds the requested pages. */
	struct window *source;
	/* After the reply: a window to decode, and where to prefetch, or 0. */
	struct window *to_decode;
	uint64_t prefetch_page;
};

/*
 * Call before the reply. `version` must change whenever the file may have, and
 * 0 means that nothing may be decoded ahead. readahead_finish() must follow.
 */
struct readahead_plan readahead_plan(struct readahead *ahead,
				     const struct page_read *read,
				     uint64_t version);

/*
 * Waits until the plan's source is decoded, and points `read->plain` into it.
 * Returns what files_read() would, or -ENODATA if that must be called instead.
 */
ssize_t readahead_take(struct readahead *ahead,
		       const struct readahead_plan *plan,
		       struct page_read *read);

/*
 * Call after the reply. The handle may have been released by then, so this
 * touches `ahead` only if the plan has a window, which keeps it alive.
 */
void readahead_finish(struct readahead *ahead,
		      const struct readahead_plan *plan, struct volume *volume,
		      uint64_t ino);

#endif
