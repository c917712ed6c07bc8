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

/* -ENOSPC if the frame does not fit `capacity`. */
int solid_encode(const void *plain, size_t plain_bytes, int level, void *out,
		 size_t capacity, size_t *size_out);

/* Safe on any input. -EIO unless the frame gives exactly `plain_bytes`. */
int solid_decode(const void *frame, size_t frame_bytes, void *plain,
		 size_t plain_bytes);

#endif
