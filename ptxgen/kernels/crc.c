/*
 * CRC32C on a warp. A CRC is linear, so lane l takes the words l, l + 32 and so
 * on by itself, and the lanes' remainders are combined at the end.
 * Polynomials are reflected, as in the CRC's register: x^0 is the top bit.
 */
#include "ptxgen/kernels/warp.h"

#define POLYNOMIAL 0x82f63b78u
#define ONE 0x80000000u

enum {
	ROW_BITS = IR_LANES * 32,
	/*
	 * A table of 32 entries takes one register on each lane, and a shuffle
	 * looks an entry up.
	 */
	DIGIT_BITS = 5,
	DIGITS = 7,
};

static uint32_t times_x_to(uint32_t polynomial, unsigned power)
{
	while (power--)
		polynomial =
			polynomial >> 1 ^ (polynomial & 1 ? POLYNOMIAL : 0);
	return polynomial;
}

static ir_val has_bit(ir_val value, unsigned bit)
{
	return ir_ne(ir_and(value, 1u << bit), 0);
}

/*
 * Builds the table that moves one digit of a remainder past a row of 32 words.
 * Lane l holds (l << shift) * x^ROW_BITS.
 */
static ir_val row_table(struct ir *k, unsigned shift)
{
	ir_val entry = IR_V(0);

	for (unsigned bit = 0; bit < DIGIT_BITS && shift + bit < 32; bit++) {
		uint32_t term = times_x_to(1u << (shift + bit), ROW_BITS);

		entry = ir_xor(ir_select(has_bit(ir_lane(k), bit), term, 0),
			       entry);
	}
	return ir_let(k, "table", entry);
}

/* Lane l gets x^(32 (32 - l)), for the distance from its word to the end. */
static ir_val lane_weight(struct ir *k)
{
	ir_val choices[IR_LANES];

	for (unsigned l = 0; l < IR_LANES; l++)
		choices[l] = IR_V(times_x_to(ONE, 32 * (IR_LANES - l)));
	for (unsigned bit = 0; bit < DIGIT_BITS; bit++)
		for (unsigned i = 0; i < IR_LANES / 2u >> bit; i++)
			choices[i] =
				ir_select(has_bit(ir_lane(k), bit),
					  choices[2 * i + 1], choices[2 * i]);
	return ir_let(k, "weight", choices[0]);
}

/* Multiplies two polynomials by Horner's rule, modulo POLYNOMIAL. */
static ir_val multiply(struct ir *k, ir_val a, ir_val b)
{
	ir_val product = ir_select(has_bit(b, 0), a, 0);

	for (unsigned bit = 1; bit < 32; bit++) {
		ir_val shifted = ir_xor(ir_shr(product, 1),
					ir_mul(ir_and(product, 1), POLYNOMIAL));

		product = ir_let(
			k, "product",
			ir_xor(shifted, ir_select(has_bit(b, bit), a, 0)));
	}
	return product;
}

static void add_row(struct ir *k, const ir_val *tables, ir_val remainder,
		    ir_val word)
{
	ir_val sum = ir_let(k, "word", word);

	for (unsigned d = 0; d < DIGITS; d++) {
		ir_val digit = ir_shr(remainder, d * DIGIT_BITS);

		sum = ir_xor(sum, ir_shuffle(k, tables[d], digit));
	}
	ir_set(k, remainder, sum);
}

ir_val warp_crc32c(struct ir *k, ir_val seed, ir_val memory, ir_val first,
		   ir_val count)
{
	ir_val tables[DIGITS];
	ir_val words = ir_let(k, "words", count);
	ir_val start = ir_let(k, "start", seed);

	for (unsigned d = 0; d < DIGITS; d++)
		tables[d] = row_table(k, d * DIGIT_BITS);

	/*
	 * If the words do not fill whole rows, the first row is the short one.
	 * Its idle lanes act as leading zeros, which change no remainder.
	 */
	ir_val head =
		ir_let(k, "head", ir_add(ir_and(ir_sub(words, 1), 31), 1));
	ir_val column = ir_let(k, "column", ir_sub(ir_lane(k), IR_LANES));
	ir_val index = ir_let(k, "index", ir_add(head, column));
	ir_val origin = ir_let(k, "origin", ir_add(column, first));
	ir_val remainder = ir_var(k, "remainder", 0);

	IR_IF (k, ir_lt(index, ir_min(head, words))) {
		ir_set(k, remainder,
		       ir_xor(ir_at(memory, ir_add(origin, head)),
			      ir_select(ir_eq(index, 0), ir_invert(start), 0)));
	}
	IR_FOR (k, row, head, words, IR_LANES) {
		add_row(k, tables, remainder,
			ir_at(memory, ir_add(ir_add(origin, row), IR_LANES)));
	}

	ir_val share = multiply(k, remainder, lane_weight(k));
	ir_val total = warp_reduce(k, IR_OP_XOR, share);

	return ir_let(k, "crc",
		      ir_select(ir_eq(words, 0), start, ir_invert(total)));
}
