#include "ptxgen/kernels/number.h"

enum { PICK_NEXT_BYTES = 0x1111 };

struct number_layout number_layout(struct ir *k, unsigned width, ir_val param)
{
	ir_val big_endian = PARAM_HAS(param, NUMERIC_BIG_ENDIAN);
	ir_val order =
		ir_select(big_endian, width == 2 ? 0x2301 : 0x0123, 0x3210);
	ir_val phase = ir_and(ir_shr(param, NUMERIC_PHASE_SHIFT), 3);

	return (struct number_layout){
		.width = width,
		.picks = ir_let(k, "picks",
				ir_mad(phase, PICK_NEXT_BYTES, order)),
		.big_endian = big_endian,
	};
}

struct number number_at(const struct number_layout *layout, const ir_val *words,
			unsigned byte)
{
	const ir_val *at = words + byte / 4;
	ir_val picks = layout->picks;

	if (byte % 4)
		picks = ir_add(picks, byte % 4 * PICK_NEXT_BYTES);

	ir_val first = ir_permute(at[0], at[1], picks);
	if (layout->width < 8)
		return (struct number){ .width = layout->width, .low = first };

	ir_val second = ir_permute(at[1], at[2], picks);
	return (struct number){
		.width = 8,
		.low = ir_select(layout->big_endian, second, first),
		.high = ir_select(layout->big_endian, first, second),
	};
}

struct number number_let(struct ir *k, struct number a)
{
	a.low = ir_let(k, "low", a.low);
	if (a.width == 8)
		a.high = ir_let(k, "high", a.high);
	return a;
}

struct number number_var(struct ir *k, struct number a)
{
	a.low = ir_var(k, "low", a.low);
	if (a.width == 8)
		a.high = ir_var(k, "high", a.high);
	return a;
}

/* The high half goes first: its carry may read the old low half. */
void number_set(struct ir *k, struct number place, struct number a)
{
	if (a.width == 8)
		ir_set(k, place.high, a.high);
	ir_set(k, place.low, a.low);
}

static ir_val pair_at(const struct number *numbers)
{
	return ir_permute(numbers[0].low, numbers[1].low, PICK_LOW_HALVES);
}

void numbers_var(struct ir *k, struct number *numbers, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		if (numbers[i].width > 2)
			numbers[i] = number_var(k, numbers[i]);
		else if (i % 2)
			numbers[i].low = ir_shr(numbers[i - 1].low, 16);
		else
			numbers[i].low =
				ir_var(k, "pair", pair_at(numbers + i));
	}
}

void numbers_set(struct ir *k, const struct number *places,
		 const struct number *values, unsigned count)
{
	for (unsigned i = count; i--;) {
		if (places[i].width > 2)
			number_set(k, places[i], values[i]);
		else if (i % 2 == 0)
			ir_set(k, places[i].low, pair_at(values + i));
	}
}

void numbers_take_from(struct ir *k, const struct number *places,
		       unsigned count, struct number base)
{
	for (unsigned i = 0; i < count; i += 2) {
		struct number values[] = { number_sub(base, places[i]),
					   number_sub(base, places[i + 1]) };

		numbers_set(k, places + i, values, 2);
	}
}

struct number number_shuffle(struct ir *k, enum ir_op op, struct number a,
			     ir_val lane)
{
	a.low = ir_collect(k, op, a.low, lane);
	if (a.width == 8)
		a.high = ir_collect(k, op, a.high, lane);
	return a;
}

struct number number_select(ir_val truth, struct number yes, struct number no)
{
	yes.low = ir_select(truth, yes.low, no.low);
	if (yes.width == 8)
		yes.high = ir_select(truth, yes.high, no.high);
	return yes;
}

struct number number_add(struct number a, struct number b)
{
	a.low = ir_add(a.low, b.low);
	if (a.width == 8)
		a.high = ir_add(ir_add(a.high, b.high),
				ir_select(ir_lt(a.low, b.low), 1, 0));
	return a;
}

struct number number_sub(struct number a, struct number b)
{
	if (a.width == 8)
		a.high = ir_sub(ir_sub(a.high, b.high),
				ir_select(ir_lt(a.low, b.low), 1, 0));
	a.low = ir_sub(a.low, b.low);
	return a;
}

static struct number odd_bits(unsigned width)
{
	ir_val half = IR_V((uint32_t)NUMERIC_NEGABINARY);

	return (struct number){ .width = width, .low = half, .high = half };
}

static struct number flip_odd_bits(struct number a)
{
	struct number mask = odd_bits(a.width);

	a.low = ir_xor(a.low, mask.low);
	if (a.width == 8)
		a.high = ir_xor(a.high, mask.high);
	return a;
}

struct number number_to_negabinary(struct number a)
{
	return flip_odd_bits(number_add(a, odd_bits(a.width)));
}

struct number number_from_negabinary(struct number a)
{
	return number_sub(flip_odd_bits(a), odd_bits(a.width));
}

ir_val number_magnitude(struct number a)
{
	return ir_and(a.low, a.width == 2 ? 0x7fff : 0x7fffffff);
}
