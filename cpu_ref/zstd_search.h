/*
 * The constants of the match finder, which cpu_ref/zstd_parse.c and the kernels
 * share. The macros may be set when compiling, to tune the kernels on a card.
 */
#ifndef CPU_REF_ZSTD_SEARCH_H
#define CPU_REF_ZSTD_SEARCH_H

#include "cpu_ref/zstd_parse.h"

/* Entries of 16 bits in the hash table; a multiple of 256. */
#ifndef ZSTD_HASH_SLOTS
#define ZSTD_HASH_SLOTS 5632
#endif

/* At ZSTD_DEPTH_MIN, this many bytes are compared; a multiple of 4, 8 to 32. */
#ifndef ZSTD_PROBE_BYTES
#define ZSTD_PROBE_BYTES 16
#endif

#define ZSTD_HASH_FACTOR 0x9e3779b1u

enum {
	/* This many positions are searched together. */
	ZSTD_TILE = 32,
	/* A deeper search compares this many bytes. */
	ZSTD_DEEP_PROBE_BYTES = 32,
	/* The hash covers this many bytes, so a linked match has at least as
	   many. */
	ZSTD_HASHED_BYTES = 4,
	/* A chosen match grows backwards by up to this many bytes. */
	ZSTD_GROWTH_BYTES = 4,
};

/*
 * A candidate's score estimates the bits that it saves. It gets ZSTD_BYTE_SCORE
 * for each byte, plus the number of leading zeros in its 32-bit offset, or plus
 * ZSTD_REPEAT_SCORE if that is the offset of the last match.
 */
enum {
	ZSTD_BYTE_SCORE = 5,
	ZSTD_REPEAT_SCORE = 31,
	ZSTD_SCORE_MIN = 36,
	/*
	 * A match gives way to one that starts 1 or 2 later and wins by more.
	 */
	ZSTD_NEXT_MARGIN = 3,
	ZSTD_SECOND_MARGIN = 7,
};

/*
 * A candidate is one word, its key, and the greatest key is the best. From the
 * top, the fields are the score, the length, and the offset with its bits
 * inverted. The key 0 stands for no match.
 */
enum {
	ZSTD_KEY_SCORE_SHIFT = 23,
	ZSTD_KEY_LENGTH_SHIFT = 17,
	ZSTD_KEY_OFFSET = (1 << ZSTD_KEY_LENGTH_SHIFT) - 1,
	ZSTD_KEY_POINT = 1 << ZSTD_KEY_SCORE_SHIFT,
	/* What each byte of a match adds to its key. */
	ZSTD_KEY_BYTE =
		ZSTD_BYTE_SCORE * ZSTD_KEY_POINT + (1 << ZSTD_KEY_LENGTH_SHIFT),
};

/*
 * A block's literals and sequences start at places that depend only on where it
 * starts in the run, so that blocks can be written in any order.
 */
static inline uint32_t zstd_first_literal(uint32_t block, uint32_t start)
{
	return (start / ZSTD_LITERALS_ALIGN + block) * ZSTD_LITERALS_ALIGN;
}

static inline uint32_t zstd_first_sequence(uint32_t start)
{
	return start / ZSTD_MATCH_MIN;
}

#endif
