#include "ptxgen/kernels/bits.h"

#include <assert.h>

#include "base/util.h"
#include "ptxgen/kernels/warp.h"

/* The stage keeps this much free for the last few fields of a stream. */
enum { SPARE_BITS = 128 };

static unsigned field_words(const struct bit_field *field)
{
	return howmany(field->count_max, 32);
}

void field_append(struct bit_field *field, ir_val value, ir_val count,
		  unsigned max)
{
	field->count = field->count_max ? ir_add(field->count, count) : count;
	field->count_max += max;
	assert(max < 32 && field_words(field) <= BIT_FIELD_WORDS);
	for (unsigned i = field_words(field); i--;)
		field->words[i] =
			ir_funnel(field->words[i],
				  i ? field->words[i - 1] : value, count);
}

struct bit_writer bits_open(struct ir *k, uint32_t stage_bytes, ir_val memory,
			    ir_val first_word, ir_val capacity_words)
{
	struct bit_writer out = { .k = k,
				  .memory = memory,
				  .stage_bytes = stage_bytes };

	out.stage = ir_shared(k, "stage", stage_bytes);
	out.first_word = ir_let(k, "first_word", first_word);
	out.capacity_words = ir_let(k, "capacity_words", capacity_words);
	out.flushed_words = ir_var(k, "flushed_words", 0);
	out.staged_bits = ir_var(k, "staged_bits", 0);
	warp_fill(k, out.stage, stage_bytes, 0);
	ir_barrier(k);
	return out;
}

ir_val bits_bytes(const struct bit_writer *out)
{
	return ir_let(
		out->k, "bytes",
		ir_mad(out->flushed_words, 4, ir_shr(out->staged_bits, 3)));
}

void bits_put(const struct bit_writer *out, const struct bit_field *field,
	      ir_val end)
{
	struct ir *k = out->k;
	unsigned words = field_words(field);
	ir_val gap = ir_let(k, "gap", ir_sub(0, end));
	ir_val top = ir_let(k, "top", ir_shr(ir_sub(end, 1), 5));

	/* A word of zeros may lie outside the stage, so it must be skipped. */
	for (unsigned i = 0; i <= words; i++) {
		ir_val word = ir_funnel(i < words ? field->words[i] : IR_V(0),
					i ? field->words[i - 1] : IR_V(0), gap);

		IR_IF (k, ir_ne(word, 0)) {
			ir_atomic_or(k, out->stage, ir_sub(top, i), word);
		}
	}
}

ir_val bits_reserve(const struct bit_writer *out, ir_val count)
{
	struct ir *k = out->k;
	ir_val sum = warp_prefix_sum(k, count);
	ir_val end = ir_let(k, "end", ir_add(sum, out->staged_bits));

	ir_set(k, out->staged_bits, ir_shuffle(k, end, IR_LANES - 1));
	return end;
}

void bits_add_each(const struct bit_writer *out, const struct bit_field *field)
{
	bits_put(out, field, bits_reserve(out, field->count));
}

void bits_add(const struct bit_writer *out, ir_val value, ir_val count)
{
	struct ir *k = out->k;
	struct bit_field field = { 0 };

	field_append(&field, ir_select(ir_eq(ir_lane(k), 0), value, 0), count,
		     31);
	ir_add_to(k, out->staged_bits, count);
	bits_put(out, &field, out->staged_bits);
}

void bits_pad(const struct bit_writer *out)
{
	ir_set(out->k, out->staged_bits,
	       ir_and(ir_add(out->staged_bits, 7), ~7u));
}

void bits_end_stream(const struct bit_writer *out)
{
	bits_add(out, IR_V(1), IR_V(1));
	bits_pad(out);
}

void bits_restart(const struct bit_writer *out, ir_val bytes)
{
	struct ir *k = out->k;

	ir_barrier(k);
	warp_fill(k, out->stage, out->stage_bytes, 0);
	ir_barrier(k);
	ir_set(k, out->flushed_words, 0);
	ir_set(k, out->staged_bits, ir_shl(bytes, 3));
}

void bits_make_room(const struct bit_writer *out, uint32_t bits)
{
	assert(bits + 2 * SPARE_BITS <= 8 * out->stage_bytes);
	IR_IF (out->k, ir_gt(out->staged_bits,
			     8 * out->stage_bytes - bits - SPARE_BITS)) {
		bits_flush(out);
	}
}

/* The unfinished word is copied too, and then moves to the stage's start. */
void bits_flush(const struct bit_writer *out)
{
	struct ir *k = out->k;
	ir_val whole = ir_let(k, "whole", ir_shr(out->staged_bits, 5));
	ir_val to =
		ir_let(k, "to", ir_add(out->first_word, out->flushed_words));
	ir_val room = ir_sub(ir_max(out->capacity_words, out->flushed_words),
			     out->flushed_words);
	ir_val words = ir_let(k, "words", ir_min(ir_add(whole, 1), room));

	ir_barrier(k);

	ir_val unfinished = ir_let(k, "unfinished", ir_at(out->stage, whole));

	ir_barrier(k);
	IR_FOR (k, i, ir_lane(k), words, IR_LANES) {
		ir_set(k, ir_at(out->memory, ir_add(to, i)),
		       ir_at(out->stage, i));
		ir_set(k, ir_at(out->stage, i), 0);
	}
	IR_IF (k, ir_eq(ir_lane(k), 0)) {
		ir_set(k, ir_at(out->stage, 0), unfinished);
	}
	ir_barrier(k);
	ir_add_to(k, out->flushed_words, whole);
	ir_set(k, out->staged_bits, ir_and(out->staged_bits, 31));
}
