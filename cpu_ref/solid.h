/*
 * Solid runs: many pages as one zstd frame. The frame has no checksum, since
 * each page has its own.
 *
 * Threads: any number. Each keeps its zstd contexts until it exits.
 * Errors:  0 or a negative errno; -ENOMEM if zstd cannot allocate.
 */
#ifndef CPU_REF_SOLID_H
#define CPU_REF_SOLID_H

#include <stddef.h>
#include <stdint.h>

/* -ENOSPC if the frame does not fit `capacity`. */
int solid_encode(const void *plain, size_t plain_bytes, int level, void *out,
		 size_t capacity, size_t *size_out);

/*
 * Estimates how many bytes each page adds to a frame that holds the pages
 * before it. `plain` has the `count` pages end to end, and `sizes` their sizes.
 */
int solid_weigh(const void *plain, const uint32_t *sizes, size_t count,
		uint32_t *weights_out);

/* Safe on any input. -EIO unless the frame gives exactly `plain_bytes`. */
int solid_decode(const void *frame, size_t frame_bytes, void *plain,
		 size_t plain_bytes);

#endif
