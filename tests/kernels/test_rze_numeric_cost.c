/*
 * Guards what tests/gpusim counts for a page in the rze and numeric kernels,
 * and prints it. These are counts of PTX instructions, not times.
 */
#include <stdio.h>
#include <string.h>

#include "cpu_ref/numeric.h"
#include "tests/kernels/batch.h"
#include "tests/kernels/check.h"
#include "tests/unit/sample_pages.h"

enum { PAGES = 8, SHARED_PASSES_MAX = 1000 };

static void assert_cost(const struct batch *batch, enum kernel_id kernel,
			const char *data, uint64_t instructions_max)
{
	const struct gpusim_counters *cost = &batch->cost[kernel];
	unsigned long instructions = cost->instructions / batch->count;
	unsigned long passes =
		(cost->shared_accesses + cost->bank_conflicts) / batch->count;

	printf("%s, %s: %lu instructions, %lu passes over shared memory\n",
	       kernel_entries[kernel].name, data, instructions, passes);
	assert_in_range(instructions, 1, instructions_max);
	assert_in_range(passes, 0, SHARED_PASSES_MAX);
}

/* Encodes `plain`, which must all go to `codec`, and decodes `encoded`. */
static void run_both_ways(struct batch *plain, enum codec_id codec,
			  struct batch *encoded)
{
	batch_encode(plain, CODECS_AUTO);
	for (size_t i = 0; i < plain->count; i++) {
		struct page_info info = batch_info(plain, i);

		assert_int_equal(info.codec, codec);
		batch_add_encoded(encoded, &info, batch_encoded(plain, i));
	}
	batch_decode(encoded);
}

static void arrays(void **state)
{
	static const char *const names[] = { NULL, "2-byte words",
					     "4-byte words", "8-byte words" };
	struct sample sample = { .size = PAGE_BYTES };
	uint64_t seed = 1;

	(void)state;
	for (uint8_t param = 1; param <= 3; param++) {
		struct batch plain = { 0 }, encoded = { 0 };

		for (int i = 0; i < PAGES; i++) {
			sample_walk(&seed, param, 4 * numeric_width(param),
				    sample.bytes);
			batch_add_plain(&plain, &sample, 0);
		}
		run_both_ways(&plain, CODEC_NUMERIC, &encoded);
		assert_cost(&plain, KERNEL_numeric_compress_warp, names[param],
			    3900);
		assert_cost(&encoded, KERNEL_numeric_decompress_warp,
			    names[param], 3800);
		batch_free(&plain);
		batch_free(&encoded);
	}
}

static void half_zeros(void **state)
{
	struct sample sample = { .size = PAGE_BYTES };
	struct batch plain = { 0 }, encoded = { 0 };
	uint64_t seed = 2;

	(void)state;
	for (int i = 0; i < PAGES; i++) {
		sample_page(&seed, SAMPLE_NOISE, sample.bytes);
		for (size_t at = 0; at < PAGE_BYTES; at++)
			sample.bytes[at] *= sample_below(&seed, 2);
		batch_add_plain(&plain, &sample, 0);
	}
	run_both_ways(&plain, CODEC_RZE, &encoded);
	assert_cost(&plain, KERNEL_rze_compress_warp, "half zeros", 2800);
	assert_cost(&encoded, KERNEL_rze_decompress_warp, "half zeros", 2700);
	batch_free(&plain);
	batch_free(&encoded);
}

/* What the automatic choice adds where it gains nothing. */
static void text(void **state)
{
	struct sample sample = { .size = PAGE_BYTES };
	struct batch plain = { 0 }, encoded = { 0 };
	uint64_t seed = 3;

	(void)state;
	for (int i = 0; i < PAGES; i++) {
		sample_page(&seed, SAMPLE_TEXT, sample.bytes);
		batch_add_plain(&plain, &sample, 0);
	}
	run_both_ways(&plain, CODEC_LZ4, &encoded);
	assert_cost(&plain, KERNEL_numeric_compress_warp, "text", 1200);
	assert_cost(&plain, KERNEL_rze_compress_warp, "text", 400);
	assert_cost(&encoded, KERNEL_numeric_decompress_warp, "text", 40);
	assert_cost(&encoded, KERNEL_rze_decompress_warp, "text", 40);
	batch_free(&plain);
	batch_free(&encoded);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(arrays),
		cmocka_unit_test(half_zeros),
		cmocka_unit_test(text),
	};

	device_open();
	if (!device_is_simulated()) {
		puts("only tests/gpusim counts instructions");
		return 77;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
