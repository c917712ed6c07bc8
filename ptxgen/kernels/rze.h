/*
 * The rze codec on a warp, which the numeric kernels use too. cpu_ref/rze_ref.c
 * defines it. Call these in uniform control flow, with uniform values.
 */
#ifndef PTXGEN_KERNELS_RZE_H
#define PTXGEN_KERNELS_RZE_H

#include "ptxgen/kernels/strip.h"

struct rze_warp {
	const struct page_job *job;
	/* The encoded bytes. While it holds none, it serves as the tile. */
	ir_val stream;
	/* The first bitmap for each param, followed by the upper levels. */
	ir_val bitmaps;
	ir_val param;
};

/* Declares the shared memory. The param starts as 0. */
struct rze_warp rze_begin(const struct page_job *job);

/* Writes the first bitmap for param 0. */
void rze_mark(const struct rze_warp *z, const ir_val *strip);

/*
 * Writes the stream from byte `start` on, with zeros before it, and returns its
 * end. Call rze_mark() first. A result of `limit` or more says only that the
 * stream is too long, and the stream may then be unwritten.
 */
ir_val rze_write(const struct rze_warp *z, const ir_val *strip, ir_val start,
		 ir_val limit);

/* Makes the stream's first `bytes` the page's encoding. */
void rze_submit(const struct rze_warp *z, enum codec_id codec, ir_val param,
		ir_val bytes);

/*
 * Copies the encoded page to the stream, and returns its size. The caller has
 * checked page_has_sane_sizes().
 */
ir_val rze_load(const struct rze_warp *z);

/*
 * Rebuilds the first bitmap from stream bytes `start` to `end`. If that is
 * well formed, the result is true and rze_read() gives the strip.
 */
ir_val rze_expand(const struct rze_warp *z, ir_val start, ir_val end);
void rze_read(const struct rze_warp *z, ir_val start, ir_val *strip);

#endif
