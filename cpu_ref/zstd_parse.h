/*
 * The front half of the zstd encoder that the kernels implement. It turns a run
 * into literals and sequences, which the back half codes as a frame. This
 * serial code defines the result, and the kernels match it exactly.
 *
 * The caller divides the run into blocks, each of which becomes one zstd block.
 * A match may reach back into earlier blocks, but ends within its own. A block
 * repeats only offsets that it has itself set, so the back half is free to
 * store any block raw or as RLE.
 *
 * Threads: any number, each with its own struct zstd_parse.
 */
#ifndef CPU_REF_ZSTD_PARSE_H
#define CPU_REF_ZSTD_PARSE_H

#include <stdint.h>

enum {
	ZSTD_RUN_BYTES_MAX = 128 << 10,
	/* Eight byte columns, and the bytes that make no whole word. */
	ZSTD_RUN_BLOCKS_MAX = 9,
	/*
	 * A block is parsed in segments of this size, and no match is longer.
	 */
	ZSTD_SEGMENT_BYTES = 4096,
	ZSTD_MATCH_MIN = 3,
	ZSTD_SEQUENCES_MAX = ZSTD_RUN_BYTES_MAX / ZSTD_MATCH_MIN / 2 * 2 + 2,
	/* Each block's literals start at a multiple of this. */
	ZSTD_LITERALS_ALIGN = 16,
	ZSTD_LITERALS_ROOM = ZSTD_RUN_BYTES_MAX + 256,
	ZSTD_MATCH_BITS = 15,
	ZSTD_DEPTH_MIN = 2,
	ZSTD_DEPTH_MAX = 64,
};

struct zstd_sequence {
	/* The number of literals << ZSTD_MATCH_BITS | the match's length. */
	uint32_t lengths;
	/* RFC 8878's Offset_Value: 1 to 3 repeat, or else the offset plus 3. */
	uint32_t offset_value;
};

/* Where a block's share of the literals and sequences lies. */
struct zstd_block {
	uint32_t first_literal;
	uint32_t literal_count; /* with those after the last sequence */
	uint32_t first_sequence;
	uint32_t sequence_count;
};

/* How to encode a run. */
struct zstd_plan {
	uint32_t depth;	      /* links to follow; ZSTD_DEPTH_MIN to _MAX */
	uint32_t block_count; /* 1 to ZSTD_RUN_BLOCKS_MAX */
	/* These rise strictly from above 0. The last is the run's size. */
	uint32_t block_ends[ZSTD_RUN_BLOCKS_MAX];
};

/* This is too large for a stack. */
struct zstd_parse {
	struct zstd_block blocks[ZSTD_RUN_BLOCKS_MAX];
	struct zstd_sequence sequences[ZSTD_SEQUENCES_MAX];
	uint8_t literals[ZSTD_LITERALS_ROOM];
};

static inline uint32_t zstd_plan_bytes(const struct zstd_plan *plan)
{
	return plan->block_ends[plan->block_count - 1];
}

/* Returns 0 or -ENOMEM. */
int zstd_ref_parse(const uint8_t *text, const struct zstd_plan *plan,
		   struct zstd_parse *parse);

#endif
