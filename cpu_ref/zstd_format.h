/*
 * The constants of RFC 8878 that the reference encoder and the kernels share,
 * and the few choices that the format leaves to an encoder.
 */
#ifndef CPU_REF_ZSTD_FORMAT_H
#define CPU_REF_ZSTD_FORMAT_H

#include <stdint.h>

#define FRAME_MAGIC 0xfd2fb528u

enum {
	FRAME_SINGLE_SEGMENT = 1 << 5,
	FRAME_SIZE_FLAG_SHIFT = 6,
	/* A content size of two bytes is stored less this. */
	FRAME_SIZE_BIAS = 256,
};

/* Blocks, literals sections and FSE tables number their forms alike. */
enum zstd_form { FORM_RAW, FORM_RLE, FORM_COMPRESSED };

enum {
	/* The header of raw or RLE literals grows by a byte at these counts. */
	PLAIN_LITERALS_2_BYTES = 1 << 5,
	PLAIN_LITERALS_3_BYTES = 1 << 12,
	/* The header of Huffman literals grows at these. */
	CODED_LITERALS_4_BYTES = 1 << 10,
	CODED_LITERALS_5_BYTES = 1 << 14,
	/* We put fewer literals than this in one stream. */
	FOUR_STREAMS_MIN = 256,
	JUMP_TABLE_BYTES = 6,
};

enum {
	HUFFMAN_SYMBOLS = 256,
	HUFFMAN_BITS_MAX = 11,
	/* In package-merge, this count marks a place that holds no item. */
	HUFFMAN_ABSENT = 1 << 22,
	/* Up to this many weights can be stored as plain four-bit fields. */
	DIRECT_WEIGHTS_MAX = 128,
	/* A tree's first byte is its FSE size, or this plus a weight count. */
	CODED_WEIGHTS_BYTES_MAX = 127,
	WEIGHTS_LOG_MAX = 6,
};

/*
 * Short matches in a column of numbers can cost more than the literals that
 * they replace. A block is also tried without its matches, unless the matched
 * bytes, at the cost of its literals, would take more than this many 256ths of
 * its sequences section.
 */
enum { MATCHES_DOUBT = 512 };

enum { FSE_SYMBOLS = 64, FSE_LOG_MIN = 5, FSE_LOG_MAX = 9 };

/* The three codes of a sequence, in the order in which their tables lie. */
enum zstd_field { FIELD_LITERALS, FIELD_OFFSET, FIELD_MATCH, FIELD_COUNT };

enum {
	OFFSET_LOG_MAX = 8,
	/* The number of sequences takes one more byte from each of these on. */
	SEQUENCES_2_BYTES = 128,
	SEQUENCES_3_BYTES = 0x7f00,
};

/*
 * The code for a number of literals, for an Offset_Value, or for a match's
 * length less ZSTD_MATCH_MIN.
 */
unsigned zstd_code_of(enum zstd_field field, uint32_t value);

/* How many of the value's low bits are stored beside its code. */
unsigned zstd_extra_bits(enum zstd_field field, unsigned code);

#endif
