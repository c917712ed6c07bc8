/* What the files behind cpu_ref/zstd_frame.h share. */
#ifndef CPU_REF_ZSTD_CODING_H
#define CPU_REF_ZSTD_CODING_H

#include <stdbool.h>
#include <stddef.h>

#include "cpu_ref/zstd_format.h"
#include "cpu_ref/zstd_parse.h"

/*
 * Writes fields from their lowest bit up. Bits past the capacity are counted
 * and dropped, so a form can be tried first and measured afterwards.
 */
struct bit_writer {
	uint8_t *bytes;
	size_t capacity;
	size_t bits;
};

/* Replaces `count` bits at `position` with the low bits of `value`. */
static inline void bits_set(struct bit_writer *out, size_t position,
			    uint64_t value, unsigned count)
{
	for (; count && position / 8 < out->capacity; count--, position++) {
		uint8_t *byte = &out->bytes[position / 8];
		unsigned shift = position % 8;

		*byte = (*byte & ~(1u << shift)) | (value & 1) << shift;
		value >>= 1;
	}
}

static inline void bits_add(struct bit_writer *out, uint64_t value,
			    unsigned count)
{
	bits_set(out, out->bits, value, count);
	out->bits += count;
}

static inline void bits_add_bytes(struct bit_writer *out, const uint8_t *bytes,
				  size_t count)
{
	for (size_t i = 0; i < count; i++)
		bits_add(out, bytes[i], 8);
}

static inline void bits_pad(struct bit_writer *out)
{
	bits_add(out, 0, -out->bits % 8);
}

/* A decoder reads a stream backwards, and starts after its last 1 bit. */
static inline void bits_end_stream(struct bit_writer *out)
{
	bits_add(out, 1, 1);
	bits_pad(out);
}

static inline unsigned highest_bit(uint32_t value)
{
	return 31 - __builtin_clz(value);
}

/* An FSE table of 2^log cells. A state is the size plus a cell's number. */
struct fse_table {
	unsigned log; /* 0 if only one symbol occurs */
	uint16_t shares[FSE_SYMBOLS];
	/*
	 * Where each symbol's states start in `states`. They rise from there.
	 */
	uint16_t firsts[FSE_SYMBOLS];
	uint16_t states[1 << FSE_LOG_MAX];
};

/* At least one count must be above 0. */
void fse_fit(struct fse_table *table, const uint32_t counts[FSE_SYMBOLS],
	     unsigned log_max);

/* Writes the shares, or for RLE the one symbol, and pads them to a byte. */
void fse_describe(const struct fse_table *table, struct bit_writer *out);

/* Symbols are coded from the last to the first. This takes the last. */
unsigned fse_begin(const struct fse_table *table, unsigned symbol);

/* Returns the next state. */
unsigned fse_encode(const struct fse_table *table, unsigned state,
		    unsigned symbol, struct bit_writer *out);

/*
 * Writes a literals section in its Huffman form, if that is sure to take fewer
 * than `limit` bytes. Otherwise it returns false, and what it wrote is junk.
 */
bool zstd_write_huffman(const uint8_t *literals, uint32_t count, size_t limit,
			struct bit_writer *out);

/* Each writes one section of a compressed block. */
void zstd_write_literals(const uint8_t *literals, uint32_t count,
			 struct bit_writer *out);
void zstd_write_sequences(const struct zstd_sequence *sequences, uint32_t count,
			  struct bit_writer *out);

#endif
