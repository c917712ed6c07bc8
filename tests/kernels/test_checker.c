/* Kernels that the IR's builder and checker must refuse, and near misses. */
#include <string.h>

#include "base/util.h"
#include "ptxgen/ir.h"
#include "tests/kernels/check.h"

#define KERNEL(name) static void name(struct ir *k, ir_val out, ir_val lane)

static void keep(struct ir *k, ir_val out, ir_val value)
{
	ir_set(k, ir_at(out, ir_lane(k)), value);
}

KERNEL(dropped_expression)
{
	keep(k, out, lane);
	(void)ir_mul(ir_add(lane, 1), 3);
}

KERNEL(dropped_collective)
{
	(void)ir_shuffle(k, ir_at(out, lane), 0);
}

KERNEL(variable_that_only_feeds_itself)
{
	ir_add_to(k, ir_var(k, "sum", lane), ir_at(out, lane));
}

KERNEL(region_never_read)
{
	ir_set(k, ir_at(ir_shared(k, "table", 128), lane), ir_at(out, lane));
}

KERNEL(table_never_cleared)
{
	ir_val table = ir_shared(k, "table", 128);

	keep(k, out, ir_at(table, lane));
	ir_set(k, ir_at(table, lane), 1);
}

KERNEL(atomic_on_unwritten_region)
{
	ir_val table = ir_shared(k, "table", 128);

	ir_atomic_or(k, table, lane, 1);
	keep(k, out, ir_at(table, lane));
}

KERNEL(value_of_a_block_that_may_not_run)
{
	ir_val inner = lane;

	IR_IF (k, ir_lt(lane, 4)) {
		inner = ir_let(k, "inner", 1);
	}
	keep(k, out, inner);
}

KERNEL(value_of_the_other_branch)
{
	ir_val inner = lane;

	IR_IF (k, ir_lt(lane, 4)) {
		inner = ir_let(k, "inner", 1);
	}
	IR_ELSE (k) {
		keep(k, out, inner);
	}
}

KERNEL(barrier_for_one_lane)
{
	IR_IF (k, ir_eq(ir_at(out, lane), 0)) {
		ir_barrier(k);
	}
}

KERNEL(ballot_in_the_else_of_a_divergent_if)
{
	IR_IF (k, ir_eq(lane, 0)) {
		keep(k, out, lane);
	}
	IR_ELSE (k) {
		keep(k, out, ir_ballot(k, ir_truth(k, true)));
	}
}

KERNEL(shuffle_in_a_divergent_loop)
{
	IR_FOR (k, i, lane, 100, 32) {
		keep(k, out, ir_shuffle(k, i, 0));
	}
}

/* The test is uniform in the first round, and varies only from the second. */
KERNEL(divergence_carried_round_a_loop)
{
	ir_val flag = ir_var(k, "flag", 0);

	IR_FOR (k, i, 0, ir_at(out, 0), 1) {
		IR_IF (k, ir_eq(flag, 0)) {
			ir_barrier(k);
		}
		IR_IF (k, ir_eq(lane, i)) {
			ir_set(k, flag, 1);
		}
	}
}

KERNEL(branch_on_a_varying_shuffle)
{
	IR_IF (k, ir_eq(ir_shuffle(k, ir_at(out, lane), lane), 0)) {
		ir_barrier(k);
	}
}

KERNEL(branches_on_votes_and_broadcasts)
{
	ir_val mine = ir_let(k, "mine", ir_at(out, lane));

	IR_IF (k, ir_any(k, ir_eq(mine, 0))) {
		IR_FOR (k, i, ir_warp(k), ir_shuffle(k, mine, 3), 1) {
			ir_barrier(k);
		}
	}
}

KERNEL(block_left_by_break)
{
	IR_IF (k, ir_eq(lane, 0)) {
		keep(k, out, lane);
		break;
	}
}

KERNEL(loop_closed_as_an_if)
{
	ir_open_do(k);
	keep(k, out, lane);
	ir_close_if(k);
}

KERNEL(else_with_no_if)
{
	keep(k, out, lane);
	IR_ELSE (k) {
	}
}

KERNEL(state_just_past_a_region)
{
	ir_val page = ir_shared(k, "page", 4096);

	ir_set(k, ir_at(page, 1024), lane);
	keep(k, out, ir_at(page, lane));
}

KERNEL(last_word_of_a_region)
{
	ir_val page = ir_shared(k, "page", 4096);

	ir_set(k, ir_at(page, 1023), lane);
	keep(k, out, ir_byte_at(page, 4095));
}

KERNEL(region_of_odd_size)
{
	keep(k, out, ir_at(ir_shared(k, "page", 4100), lane));
}

KERNEL(too_much_shared_memory)
{
	keep(k, out, ir_at(ir_shared(k, "page", 16384), lane));
}

KERNEL(regions_of_one_name)
{
	ir_set(k, ir_at(ir_shared(k, "page", 128), lane), 0);
	keep(k, out, ir_at(ir_shared(k, "page", 128), lane));
}

/* The only way to ask for a word at a byte address. */
KERNEL(arithmetic_on_an_address)
{
	keep(k, out, ir_at(ir_add(out, lane), 0));
}

KERNEL(word_as_a_test)
{
	IR_IF (k, lane) {
		keep(k, out, lane);
	}
}

KERNEL(truth_into_a_word)
{
	ir_set(k, ir_var(k, "word", 0), ir_eq(ir_at(out, lane), 0));
}

KERNEL(set_of_a_pinned_value)
{
	ir_set(k, ir_let(k, "pinned", 0), ir_at(out, lane));
}

static const struct example {
	const char *name;
	void (*build)(struct ir *k, ir_val out, ir_val lane);
	const char *mistake; /* NULL if there is none */
} examples[] = {
#define EXAMPLE(name, mistake)                                                 \
	{                                                                      \
#name, name, mistake                                           \
	}
	EXAMPLE(dropped_expression, "the result of MUL is never used"),
	EXAMPLE(dropped_collective, "'SHUFFLE' is never used"),
	EXAMPLE(variable_that_only_feeds_itself, "'sum' is never used"),
	EXAMPLE(region_never_read, "'table' is never used"),
	EXAMPLE(table_never_cleared, "'table' is read before it is written"),
	EXAMPLE(atomic_on_unwritten_region, "read before it is written"),
	EXAMPLE(value_of_a_block_that_may_not_run, "'inner' is used outside"),
	EXAMPLE(value_of_the_other_branch, "'inner' is used outside"),
	EXAMPLE(barrier_for_one_lane, "BARRIER is outside uniform"),
	EXAMPLE(ballot_in_the_else_of_a_divergent_if, "BALLOT is outside"),
	EXAMPLE(shuffle_in_a_divergent_loop, "SHUFFLE is outside uniform"),
	EXAMPLE(divergence_carried_round_a_loop, "BARRIER is outside uniform"),
	EXAMPLE(branch_on_a_varying_shuffle, "BARRIER is outside uniform"),
	EXAMPLE(branches_on_votes_and_broadcasts, NULL),
	EXAMPLE(block_left_by_break, "one is left open"),
	EXAMPLE(loop_closed_as_an_if, "do not balance at END_IF"),
	EXAMPLE(else_with_no_if, "does not follow an IR_IF"),
	EXAMPLE(state_just_past_a_region, "index 1024 is outside 'page'"),
	EXAMPLE(last_word_of_a_region, NULL),
	EXAMPLE(region_of_odd_size, "'page' would misalign"),
	EXAMPLE(too_much_shared_memory, "bytes of shared memory"),
	EXAMPLE(regions_of_one_name, "two regions are named 'page'"),
	EXAMPLE(arithmetic_on_an_address, "operand 1 of ADD has the wrong"),
	EXAMPLE(word_as_a_test, "operand 1 of IF has the wrong type"),
	EXAMPLE(truth_into_a_word, "'word' is set to the wrong type"),
	EXAMPLE(set_of_a_pinned_value, "only a variable or memory"),
};

static void check_example(void **state)
{
	const struct example *example = *state;
	struct ir *k = allocated(ir_create(example->name));

	example->build(k, ir_buffer(k, "out"), ir_lane(k));

	const char *said = ir_finish(k);

	if (example->mistake ? !said || !strstr(said, example->mistake)
			     : !!said)
		FAIL("the checker said: %s", said ? said : "nothing");
	ir_destroy(k);
}

int main(void)
{
	struct CMUnitTest tests[ARRAY_COUNT(examples)];

	for (size_t i = 0; i < ARRAY_COUNT(examples); i++)
		tests[i] = (struct CMUnitTest){
			.name = examples[i].name,
			.test_func = check_example,
			.initial_state = (void *)&examples[i],
		};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
