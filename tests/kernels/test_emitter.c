/*
 * Small kernels, emitted and run: the corners of each operation, and the
 * places where the emitter must not reuse a value that it has computed.
 */
#include "base/crc.h"
#include "base/util.h"
#include "ptxgen/kernels/warp.h"
#include "tests/kernels/batch.h"
#include "tests/kernels/check.h"

/* The buffer starts with a result for each lane, and then has fixed input. */
enum { INPUT = IR_LANES, WORDS = INPUT + 100 };

#define KERNEL(name) static ir_val name(struct ir *k, ir_val words, ir_val lane)
#define EXPECTED(name)                                                         \
	static uint32_t name##_expected(const uint32_t *in, uint32_t lane)

static ir_val input(struct ir *k, ir_val words, ir_val index)
{
	return ir_let(k, "input", ir_at(words, ir_add(index, INPUT)));
}

KERNEL(long_shifts)
{
	ir_val x = input(k, words, lane), bits = ir_mul(lane, 3);

	return ir_add(
		ir_add(ir_shl(x, bits), ir_mul(ir_shr(x, bits), 3)),
		ir_add(ir_mul(ir_sar(x, bits), 5), ir_funnel(x, 77, bits)));
}

EXPECTED(long_shifts)
{
	uint32_t x = in[lane], bits = lane * 3;

	return (bits < 32 ? (x << bits) + (x >> bits) * 3 : 0) +
	       (uint32_t)((int32_t)x >> MIN(bits, 31)) * 5 +
	       (uint32_t)((77ULL << 32 | x) >> bits % 32);
}

KERNEL(bit_counts)
{
	ir_val x = ir_shl(ir_shr(input(k, words, lane), lane), lane);
	ir_val bytes = ir_mad(ir_popcount(x), 256, ir_ctz(x));

	return ir_permute(bytes, ir_clz(ir_shr(x, ir_add(lane, 1))), 0x7014);
}

EXPECTED(bit_counts)
{
	uint32_t x = in[lane] >> lane << lane, y = x >> lane >> 1;

	return (y ? __builtin_clz(y) : 32) | __builtin_popcount(x) << 8 |
	       (x ? __builtin_ctz(x) : 32) << 16;
}

KERNEL(shuffles_past_the_edge)
{
	ir_val x = input(k, words, lane);
	ir_val up = ir_shuffle_up(k, x, 3), down = ir_shuffle_down(k, x, 5);

	return ir_add(ir_mad(up, 3, down), ir_shuffle(k, x, ir_mul(lane, 7)));
}

EXPECTED(shuffles_past_the_edge)
{
	return in[lane < 3 ? lane : lane - 3] * 3 +
	       in[lane + 5 > 31 ? lane : lane + 5] + in[lane * 7 % 32];
}

KERNEL(trees_are_evaluated_at_each_use)
{
	ir_val x = ir_var(k, "x", input(k, words, lane));
	ir_val triple = ir_mul(x, 3);
	ir_val pinned = ir_let(k, "pinned", x);
	ir_val sum = ir_var(k, "sum", 0);

	IR_IF (k, ir_ne(triple, 0)) {
		IR_DO_WHILE (k, ir_lt(ir_sub(x, pinned), 3)) {
			ir_add_to(k, sum, triple);
			ir_add_to(k, x, 1);
		}
	}
	return ir_add(sum, ir_xor(triple, pinned));
}

EXPECTED(trees_are_evaluated_at_each_use)
{
	uint32_t x = in[lane];

	return 9 * x + 9 + ((x + 3) * 3 ^ x);
}

KERNEL(loads_see_stores)
{
	ir_val mine = ir_at(words, ir_add(lane, INPUT));
	ir_val before = ir_let(k, "before", ir_add(mine, 1));

	IR_IF (k, ir_lt(lane, 7)) {
		ir_set(k, ir_byte_at(words, ir_mad(lane, 4, 4 * INPUT + 1)),
		       0x1ff);
	}
	return ir_sub(ir_add(mine, 1), before);
}

EXPECTED(loads_see_stores)
{
	return lane < 7 ? (in[lane] | 0xff00) - in[lane] : 0;
}

KERNEL(values_end_with_their_block)
{
	ir_val square = ir_mul(input(k, words, lane), lane);
	ir_val x = ir_var(k, "x", 0);

	IR_IF (k, ir_lt(lane, 9)) {
		ir_set(k, x, ir_div(square, 7));
	}
	IR_ELSE (k) {
		ir_set(k, x, ir_rem(square, lane));
	}
	return ir_add(x, square);
}

EXPECTED(values_end_with_their_block)
{
	uint32_t square = in[lane] * lane;

	return (lane < 9 ? square / 7 : square % lane) + square;
}

KERNEL(negative_part_of_an_index)
{
	ir_val below = ir_let(k, "below", ir_sub(lane, 20));

	return ir_at(words, ir_sub(ir_add(below, INPUT + 25), 2));
}

EXPECTED(negative_part_of_an_index)
{
	return in[lane + 3];
}

KERNEL(sums)
{
	ir_val x = input(k, words, lane);
	ir_val least = warp_reduce(k, IR_OP_MIN, x);

	return ir_xor(warp_prefix_sum(k, x), least);
}

EXPECTED(sums)
{
	uint32_t sum = 0, least = UINT32_MAX;

	for (uint32_t l = 0; l < IR_LANES; l++) {
		sum += l <= lane ? in[l] : 0;
		least = MIN(least, in[l]);
	}
	return sum ^ least;
}

KERNEL(atomic_sums)
{
	ir_val bins = ir_shared(k, "bins", 4 * IR_LANES);
	ir_val x = input(k, words, lane);

	ir_set(k, ir_at(bins, lane), lane);
	ir_barrier(k);
	ir_atomic_add(k, bins, ir_and(x, 15), x);
	ir_barrier(k);
	return ir_at(bins, lane);
}

EXPECTED(atomic_sums)
{
	uint32_t sum = lane;

	for (uint32_t l = 0; l < IR_LANES; l++)
		sum += (in[l] & 15) == lane ? in[l] : 0;
	return sum;
}

KERNEL(crc_of_any_length)
{
	ir_val mine = ir_var(k, "mine", 0);

	IR_FOR (k, i, 0, IR_LANES, 1) {
		ir_val crc =
			warp_crc32c(k, i, words, IR_V(INPUT), ir_mul(i, 3));

		ir_set(k, mine, ir_select(ir_eq(lane, i), crc, mine));
	}
	return mine;
}

EXPECTED(crc_of_any_length)
{
	return crc32c(lane, in, lane * 3 * sizeof(*in));
}

static const struct example {
	const char *name;
	ir_val (*build)(struct ir *k, ir_val words, ir_val lane);
	uint32_t (*expected)(const uint32_t *in, uint32_t lane);
} examples[] = {
#define EXAMPLE(name)                                                          \
	{                                                                      \
#name, name, name##_expected                                   \
	}
	EXAMPLE(long_shifts),
	EXAMPLE(bit_counts),
	EXAMPLE(shuffles_past_the_edge),
	EXAMPLE(trees_are_evaluated_at_each_use),
	EXAMPLE(loads_see_stores),
	EXAMPLE(values_end_with_their_block),
	EXAMPLE(negative_part_of_an_index),
	EXAMPLE(sums),
	EXAMPLE(atomic_sums),
	EXAMPLE(crc_of_any_length),
};

static struct ir *build(const struct example *example)
{
	struct ir *k = allocated(ir_create(example->name));
	ir_val words = ir_buffer(k, "words"), lane = ir_lane(k);

	IR_IF (k, ir_eq(ir_warp(k), 0)) {
		ir_set(k, ir_at(words, lane), example->build(k, words, lane));
	}

	const char *mistake = ir_finish(k);

	if (mistake)
		FAIL("%s", mistake);
	return k;
}

static void run_example(void **state)
{
	const struct example *example = *state;
	uint32_t words[WORDS], expected[IR_LANES];
	struct ir *k = build(example);
	unsigned seed = 1;

	random_fill(&seed, (uint8_t *)words, sizeof(words));
	for (uint32_t lane = 0; lane < IR_LANES; lane++)
		expected[lane] = example->expected(words + INPUT, lane);
	device_run(k, words, WORDS);
	assert_memory_equal(words, expected, sizeof(expected));
	ir_destroy(k);
}

int main(void)
{
	struct CMUnitTest tests[ARRAY_COUNT(examples)];

	device_open();
	for (size_t i = 0; i < ARRAY_COUNT(examples); i++)
		tests[i] = (struct CMUnitTest){
			.name = examples[i].name,
			.test_func = run_example,
			.initial_state = (void *)&examples[i],
		};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
