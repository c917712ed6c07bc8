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

#include "base/format.h"

/* -ENOSPC if the frame does not fit `capacity`. */
int solid_encode(const void *plain, size_t plain_bytes, int level, void *out,
		 size_t capacity, size_t *size_out);

/* `count` columns end to end. The last also has whatever follows it. */
struct solid_columns {
	const uint8_t *bytes;
	size_t size, count, column_bytes;
};

/* The same, but each column is a zstd block, with its own entropy tables. */
int solid_encode_columns(const struct solid_columns *columns, int level,
			 void *out, size_t capacity, size_t *size_out);

struct solid_result {
	enum run_kind kind;
	size_t size;
};

/*
 * Encodes a run as the best kind that a store with `features` may have. `out`
 * holds `plain_bytes`, and the error is -ENOSPC if that is not enough.
 */
int solid_encode_best(const void *plain, size_t plain_bytes, int level,
		      uint64_t features, void *out,
		      struct solid_result *result);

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
