/*
 * Arithmetic on the numeric codec's words of 2, 4 or 8 bytes, on a device whose
 * registers have 32 bits. The width is known while the kernel is built. The
 * bits above a 2-byte number are undefined, which is harmless because carries
 * only travel upwards.
 */
#ifndef PTXGEN_KERNELS_NUMBER_H
#define PTXGEN_KERNELS_NUMBER_H

#include "cpu_ref/numeric.h"
#include "ptxgen/ir.h"

/* The bit of a param that is set at phases 4 to 7. */
enum { PHASE_PAST_WORD = 4 << NUMERIC_PHASE_SHIFT };

/* With these picks, ir_permute() joins the low halves of two words. */
enum { PICK_LOW_HALVES = 0x5410 };

struct number {
	unsigned width;
	ir_val low, high; /* `high` is used only at width 8 */
};

/* How a numeric param lays numbers over words. It may differ between lanes. */
struct number_layout {
	unsigned width;
	/* For ir_permute(): a number's bytes, at the phase modulo 4. */
	ir_val picks;
	ir_val big_endian;
};

struct number_layout number_layout(struct ir *k, unsigned width, ir_val param);

/*
 * Returns the number that starts at `byte` plus the phase modulo 4. It reads up
 * to three of the words.
 */
struct number number_at(const struct number_layout *layout, const ir_val *words,
			unsigned byte);

/* These work like ir_let(), ir_var() and ir_set(). */
struct number number_let(struct ir *k, struct number a);
struct number number_var(struct ir *k, struct number a);
void number_set(struct ir *k, struct number place, struct number a);

/*
 * Replaces an even `count` of numbers with variables that hold them. At width
 * 2, two neighbours share a variable, since a strip would otherwise take twice
 * the registers.
 */
void numbers_var(struct ir *k, struct number *numbers, unsigned count);

/*
 * Sets variables that numbers_var() made. It sets the last one first, so each
 * value may use the old contents of the variables before it.
 */
void numbers_set(struct ir *k, const struct number *places,
		 const struct number *values, unsigned count);

/* Sets each of those variables to `base` minus its own value. */
void numbers_take_from(struct ir *k, const struct number *places,
		       unsigned count, struct number base);

/* `op` is one of the shuffles. */
struct number number_shuffle(struct ir *k, enum ir_op op, struct number a,
			     ir_val lane);

/* These build expressions, and add no statement. */
struct number number_select(ir_val truth, struct number yes, struct number no);
struct number number_add(struct number a, struct number b);
struct number number_sub(struct number a, struct number b);
struct number number_to_negabinary(struct number a);
struct number number_from_negabinary(struct number a);

/* Clears the sign bit and all above it. The width must be 2 or 4. */
ir_val number_magnitude(struct number a);

/* Whether a param has a flag. */
#define PARAM_HAS(param, flag) ir_ne(ir_and(param, flag), 0)

#endif
