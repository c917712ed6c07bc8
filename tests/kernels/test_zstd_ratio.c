/*
 * Compares the reference of the zstd kernels with libzstd on full runs, at each
 * level that the kernels stand in for, and prints the ratios.
 */
#include <stdio.h>
#include <zstd.h>

#include "cpu_ref/solid.h"
#include "cpu_ref/zstd_frame.h"
#include "cpu_ref/zstd_level.h"
#include "tests/kernels/check.h"
#include "tests/kernels/samples.h"

static const double share_min = 0.99;

static void assert_level(const uint8_t *runs, size_t count, int level)
{
	static struct zstd_parse parse;
	static uint8_t frame[2 * RUN_BYTES], decoded[RUN_BYTES];
	struct zstd_plan plan = { zstd_depth_for_level(level),
				  1,
				  { RUN_BYTES } };
	double plain = (double)count * RUN_BYTES, ours = 0, theirs = 0;

	for (size_t i = 0; i < count; i++) {
		const uint8_t *run = runs + i * RUN_BYTES;

		assert_int_equal(zstd_ref_parse(run, &plan, &parse), 0);

		size_t size = zstd_ref_frame(run, &plan, &parse, frame);

		assert_int_equal(solid_decode(frame, size, decoded, RUN_BYTES),
				 0);
		assert_memory_equal(decoded, run, RUN_BYTES);
		ours += (double)size;
		size = ZSTD_compress(frame, sizeof(frame), run, RUN_BYTES,
				     level);
		assert_false(ZSTD_isError(size));
		theirs += (double)size;
	}
	printf("%5d %5u %8.3f %8.3f %8.3f\n", level, plan.depth, plain / ours,
	       plain / theirs, theirs / ours);
	if (theirs / ours < share_min)
		FAIL("level %d is not matched", level);
}

static void each_level_is_matched(void **state)
{
	size_t count = samples_wanted_runs(16);
	uint8_t *runs = samples_read_runs(samples_source_tree(), &count);

	(void)state;
	printf("%zu runs of %s:\nlevel depth  kernels  libzstd    share\n",
	       count, samples_source_tree());
	for (int level = ZSTD_KERNEL_LEVEL_MIN; level <= ZSTD_KERNEL_LEVEL_MAX;
	     level++)
		assert_level(runs, count, level);
	free(runs);
}

static void a_run_records_the_level_that_it_reached(void **state)
{
	(void)state;
	assert_int_equal(zstd_level_of_depth(zstd_depth_for_level(1)), 3);
	for (int level = 3; level <= 9; level++)
		assert_int_equal(
			zstd_level_of_depth(zstd_depth_for_level(level)),
			level);
	assert_int_equal(zstd_level_of_depth(ZSTD_DEPTH_MAX - 1), 8);
	assert_int_equal(zstd_depth_for_level(10), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_level_is_matched),
		cmocka_unit_test(a_run_records_the_level_that_it_reached),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
