/*
 * The back half of the zstd encoder that the kernels implement. It codes the
 * literals and sequences of cpu_ref/zstd_parse.h as one standard frame (RFC
 * 8878) that has a content size and no checksum. This serial code defines the
 * bytes, and the kernels match it exactly.
 *
 * No block uses the tables of another, so each can be coded by its own warp.
 *
 * Threads: any number.
 */
#ifndef CPU_REF_ZSTD_FRAME_H
#define CPU_REF_ZSTD_FRAME_H

#include <stddef.h>

#include "cpu_ref/zstd_parse.h"

enum {
	ZSTD_FRAME_HEADER_BYTES_MAX = 9,
	ZSTD_BLOCK_HEADER_BYTES = 3,
	/* The size of a frame in which every block is raw. */
	ZSTD_FRAME_BYTES_MAX = ZSTD_FRAME_HEADER_BYTES_MAX +
			       ZSTD_RUN_BLOCKS_MAX * ZSTD_BLOCK_HEADER_BYTES +
			       ZSTD_RUN_BYTES_MAX,
};

/* Returns the frame's size. `frame` has room for ZSTD_FRAME_BYTES_MAX. */
size_t zstd_ref_frame(const uint8_t *text, const struct zstd_plan *plan,
		      const struct zstd_parse *parse, uint8_t *frame);

#endif
