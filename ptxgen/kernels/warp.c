#include "ptxgen/kernels/warp.h"

ir_val warp_lanes_below(struct ir *k)
{
	return ir_let(k, "below", ir_invert(ir_shl(~0u, ir_lane(k))));
}

ir_val warp_prefix_sum(struct ir *k, ir_val value)
{
	ir_val sum = ir_let(k, "sum", value);

	for (uint32_t step = 1; step < IR_LANES; step *= 2) {
		ir_val left = ir_shuffle_up(k, sum, step);
		ir_val exists = ir_ge(ir_lane(k), step);

		sum = ir_let(k, "sum", ir_add(sum, ir_select(exists, left, 0)));
	}
	return sum;
}

ir_val warp_reduce(struct ir *k, enum ir_op op, ir_val value)
{
	ir_val part = ir_let(k, "part", value);

	for (uint32_t step = IR_LANES / 2; step; step /= 2) {
		ir_val other = ir_shuffle_xor(k, part, step);

		part = ir_let(k, "part", ir_apply(op, part, other, IR_V(0)));
	}
	/* Every lane has the result, but the checker cannot know that. */
	return ir_shuffle(k, part, 0);
}

void warp_fill(struct ir *k, ir_val region, uint32_t bytes, uint32_t word)
{
	ir_val fill = IR_V(word);
	ir_val words[4] = { fill, fill, fill, fill };
	ir_val lane = ir_lane(k);
	uint32_t vectors = bytes / 16, at = 0;

	for (; at + IR_LANES <= vectors; at += IR_LANES)
		ir_store4(k, region, ir_add(lane, at), words);
	if (at < vectors) {
		IR_IF (k, ir_lt(lane, vectors - at)) {
			ir_store4(k, region, ir_add(lane, at), words);
		}
	}
}

void warp_load_unaligned(struct ir *k, ir_val *words, unsigned count,
			 ir_val memory, ir_val byte)
{
	ir_val first = ir_shr(byte, 2);
	ir_val low = ir_let(k, "low", ir_at(memory, first));

	for (unsigned i = 0; i < count; i++) {
		ir_val high =
			ir_let(k, "high", ir_at(memory, ir_add(first, i + 1)));

		words[i] = ir_let(k, "word",
				  ir_funnel(low, high, ir_shl(byte, 3)));
		low = high;
	}
}
