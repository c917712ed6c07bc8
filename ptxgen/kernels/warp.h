/* Building blocks for any kernel. Call them in uniform control flow. */
#ifndef PTXGEN_KERNELS_WARP_H
#define PTXGEN_KERNELS_WARP_H

#include "ptxgen/ir.h"

/* The mask of the lanes before this one. */
ir_val warp_lanes_below(struct ir *k);

/* The sum of `value` over this lane and those before it. */
ir_val warp_prefix_sum(struct ir *k, ir_val value);

/*
 * Combines all lanes' values by IR_OP_ADD, OR, XOR, MIN or MAX. Every lane gets
 * the result.
 */
ir_val warp_reduce(struct ir *k, enum ir_op op, ir_val value);

/* Fills a region of `bytes` with copies of `word`. It has no barrier. */
void warp_fill(struct ir *k, ir_val region, uint32_t bytes, uint32_t word);

/*
 * Loads `count` words from any byte address. It reads one aligned word more, so
 * the memory needs written padding. Unlike the others, it may be called where
 * lanes have diverged.
 */
void warp_load_unaligned(struct ir *k, ir_val *words, unsigned count,
			 ir_val memory, ir_val byte);

/*
 * Gives every lane crc32c(seed, ...) of the `count` words from word `first` on.
 */
ir_val warp_crc32c(struct ir *k, ir_val seed, ir_val memory, ir_val first,
		   ir_val count);

#endif
