/*
 * Guards what tests/gpusim counts for each byte of a full run at level 3, and
 * prints it. These are counts of PTX instructions, not times.
 */
#include <stdio.h>

#include "cpu_ref/filter.h"
#include "tests/kernels/check.h"
#include "tests/kernels/runs.h"

struct cost {
	double instructions, conflicts;
};

static const struct cost limits[KERNEL_COUNT] = {
	[KERNEL_zstd_filter] = { 1.0, 0 },
	[KERNEL_zstd_link] = { 1.2, 0.4 },
	[KERNEL_zstd_match] = { 6.0, 0 },
	[KERNEL_zstd_match_deep] = { 0.02, 0 },
	[KERNEL_zstd_gather] = { 0.8, 0.02 },
	[KERNEL_zstd_literals] = { 1.2, 0.3 },
	[KERNEL_zstd_sequences] = { 1.0, 0.06 },
	[KERNEL_zstd_measure] = { 0.02, 0 },
	[KERNEL_zstd_frame] = { 0.05, 0 },
};

static const double instructions_max = 12, lone_share_max = 0.02;

static void assert_at_most(const char *name, const char *what, double count,
			   double limit)
{
	if (count > limit)
		FAIL("%s has %.3f %s, and the limit is %.3f", name, count, what,
		     limit);
}

static void assert_costs(struct runs *runs, const char *data)
{
	double bytes = (double)runs->count * RUN_BYTES, total = 0, lone = 0;

	runs_launch(runs, KERNEL_zstd_filter, KERNEL_COUNT - 1);
	printf("For each byte of %u runs of %s:\n%-16s %12s %12s %12s\n",
	       runs->count, data, "", "instructions", "on one lane",
	       "conflicts");
	for (int id = KERNEL_zstd_filter; id < KERNEL_COUNT; id++) {
		const struct gpusim_counters *counted = &runs->cost[id];
		const char *name = kernel_entries[id].name;
		struct cost cost = { (double)counted->instructions / bytes,
				     (double)counted->bank_conflicts / bytes };

		printf("%-16s %12.3f %12.3f %12.3f\n", name, cost.instructions,
		       (double)counted->lone_instructions / bytes,
		       cost.conflicts);
		assert_int_not_equal(counted->instructions, 0);
		assert_at_most(name, "instructions", cost.instructions,
			       limits[id].instructions);
		assert_at_most(name, "conflicts", cost.conflicts,
			       limits[id].conflicts);
		total += cost.instructions;
		lone += (double)counted->lone_instructions / bytes;
	}
	printf("%-16s %12.3f %11.2f%%\n", "all", total, 100 * lone / total);
	assert_at_most("the encoder", "instructions", total, instructions_max);
	assert_at_most("the encoder", "on one lane", lone,
		       lone_share_max * total);
	runs_free(runs);
}

static void real_files(void **state)
{
	const char *trees[] = { samples_source_tree(), samples_binary_tree() };
	struct runs runs = { 0 };

	(void)state;
	for (size_t i = 0; i < 2 && trees[i]; i++) {
		runs_add_tree(&runs, trees[i], samples_wanted_runs(6),
			      ZSTD_DEPTH_MIN);
		assert_costs(&runs, trees[i]);
	}
}

/* Most bytes of such a run are literals, and no tile is skipped. */
static void filtered_numbers(void **state)
{
	static uint16_t walk[RUN_BYTES / 2];
	struct zstd_plan plan = { ZSTD_DEPTH_MIN,
				  2,
				  { RUN_BYTES / 2, RUN_BYTES } };
	struct runs runs = { 0 };
	unsigned seed = 1;

	(void)state;
	for (size_t i = 1; i < RUN_BYTES / 2; i++)
		walk[i] = (uint16_t)(walk[i - 1] + random_below(&seed, 200) -
				     random_below(&seed, 200));
	runs_add(&runs, (const uint8_t *)walk, &plan);
	runs.table[0].filter = FILTER_DIFFERENCE | 1;
	assert_costs(&runs, "a random walk in 16 bits, filtered");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(real_files),
		cmocka_unit_test(filtered_numbers),
	};

	device_open();
	if (!device_is_simulated()) {
		puts("only tests/gpusim counts instructions");
		return 77;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
