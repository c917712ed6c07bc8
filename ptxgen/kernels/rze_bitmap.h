/*
 * What rze's encoder and decoder share: the first bitmap, which marks the
 * non-zero words, and each lane's walk along it.
 */
#ifndef PTXGEN_KERNELS_RZE_BITMAP_H
#define PTXGEN_KERNELS_RZE_BITMAP_H

#include "cpu_ref/rze.h"
#include "ptxgen/kernels/rze.h"

enum {
	/* A strip's bits of the first bitmap come in groups of 8 words. */
	GROUPS = 4,
	GROUP_WORDS = STRIP_WORDS / GROUPS,

	UPPER_LEVELS_AT = 2 * RZE_BITMAP_BYTES,
	UPPER_LEVEL_BYTES = RZE_BITMAP_BYTES / 8,
	BITMAPS_BYTES = UPPER_LEVELS_AT + RZE_MAX_LEVELS * UPPER_LEVEL_BYTES,

	/*
	 * The non-zero words take at most a page, and the bitmaps follow them.
	 */
	STREAM_BYTES = PAGE_BYTES + RZE_BITMAP_BYTES + 2 * UPPER_LEVEL_BYTES,
};

/* The size of the first bitmap for this param, and its place in `bitmaps`. */
ir_val rze_first_level_bytes(const struct rze_warp *z);
ir_val rze_first_level_at(const struct rze_warp *z);

/* The size of the words that the first bitmap marks. */
ir_val rze_count_word_bytes(const struct rze_warp *z);

/* What a lane needs to find its strip's non-zero words in the stream. */
struct rze_walk {
	ir_val table, groups[GROUPS], shifts[GROUP_WORDS];
	ir_val first_bit;
};

/* The words begin at byte `start` of the stream. */
struct rze_walk rze_start_walk(const struct rze_warp *z, ir_val start,
			       bool packing);

/*
 * Returns the operand of ir_permute() that packs or unpacks word `i` of the
 * strip. Its bits from 16 up hold how many bits that word takes in the stream.
 */
ir_val rze_picks_for_word(struct ir *k, const struct rze_walk *walk,
			  unsigned i);

#endif
