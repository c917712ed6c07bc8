/*
 * Writes a stream of bits to global memory. The lanes OR their fields into a
 * staging area in shared memory, which is copied out from time to time. Call
 * the writer's functions in uniform control flow, unless they say otherwise.
 */
#ifndef PTXGEN_KERNELS_BITS_H
#define PTXGEN_KERNELS_BITS_H

#include "ptxgen/ir.h"

enum { BIT_FIELD_WORDS = 3 };

/*
 * A lane's next bits, which start as { 0 }. The newest bit is the top one of
 * words[0], so a funnel shift appends a value without any masking.
 */
struct bit_field {
	ir_val words[BIT_FIELD_WORDS];
	ir_val count;
	unsigned count_max;
};

/* Appends the low `count` % 32 bits of `value`, which are `max` at most. */
void field_append(struct bit_field *field, ir_val value, ir_val count,
		  unsigned max);

struct bit_writer {
	struct ir *k;
	ir_val stage, memory;
	uint32_t stage_bytes;
	ir_val first_word, capacity_words;
	ir_val flushed_words;
	ir_val staged_bits;
};

/*
 * Declares a shared region of `stage_bytes`. Whatever is written past the
 * capacity is counted and dropped.
 */
struct bit_writer bits_open(struct ir *k, uint32_t stage_bytes, ir_val memory,
			    ir_val first_word, ir_val capacity_words);

/* The size so far, rounded down. */
ir_val bits_bytes(const struct bit_writer *out);

/*
 * ORs a field into the stage so that it ends before bit `end`. Any control flow
 * will do.
 */
void bits_put(const struct bit_writer *out, const struct bit_field *field,
	      ir_val end);

/* Takes `count` bits for each lane in turn. Returns where this lane's end. */
ir_val bits_reserve(const struct bit_writer *out, ir_val count);

/* Appends each lane's field in turn. */
void bits_add_each(const struct bit_writer *out, const struct bit_field *field);

/* Appends one uniform value of up to 31 bits. */
void bits_add(const struct bit_writer *out, ir_val value, ir_val count);

/* Appends zeros up to the end of a byte. */
void bits_pad(const struct bit_writer *out);

/* Appends the 1 bit at which a zstd decoder starts, and pads. */
void bits_end_stream(const struct bit_writer *out);

/* Forgets all that was written, and goes on after `bytes` of zeros. */
void bits_restart(const struct bit_writer *out, ir_val bytes);

/* Flushes if the stage might not hold another `bits` and a stream's end. */
void bits_make_room(const struct bit_writer *out, uint32_t bits);

/* Copies out all that is staged, in whole words, and ends with a barrier. */
void bits_flush(const struct bit_writer *out);

#endif
