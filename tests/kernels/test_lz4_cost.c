/*
 * Guards what tests/gpusim counts for a full page of C source, and prints it.
 * These are counts of PTX instructions, not times.
 */
#include <stdio.h>

#include "tests/kernels/batch.h"
#include "tests/kernels/check.h"

enum {
	ENCODE_INSTRUCTIONS_MAX = 20000,
	DECODE_INSTRUCTIONS_MAX = 12000,
	PACK_INSTRUCTIONS_MAX = 1500,
	ENCODE_CONFLICTS_MAX = 2000,
	DECODE_CONFLICTS_MAX = 200,
};

static void assert_cost(const struct batch *batch, enum kernel_id kernel,
			uint64_t instructions_max, uint64_t conflicts_max)
{
	if (!batch->count)
		FAIL("no pages were counted");

	const struct gpusim_counters *cost = &batch->cost[kernel];
	unsigned long instructions = cost->instructions / batch->count;
	unsigned long accesses = cost->shared_accesses / batch->count;
	unsigned long conflicts = cost->bank_conflicts / batch->count;

	printf("%s, mean of %u pages: %lu instructions, %lu shared accesses, "
	       "%lu bank conflicts\n",
	       kernel_entries[kernel].name, batch->count, instructions,
	       accesses, conflicts);
	assert_in_range(instructions, 1, instructions_max);
	assert_in_range(conflicts, 0, conflicts_max);
}

static void full_pages_of_source(void **state)
{
	struct samples samples = { 0 };
	struct batch plain = { 0 }, encoded = { 0 };

	(void)state;
	samples_add_tree(&samples, samples_source_tree(), samples_wanted(200));
	for (size_t i = 0; i < samples.count; i++)
		if (samples.pages[i].size == PAGE_BYTES)
			batch_add_plain(&plain, &samples.pages[i], 0);
	if (!plain.count)
		FAIL("%s has no full page", samples_source_tree());
	batch_encode(&plain, CODECS_LZ4);
	for (size_t i = 0; i < plain.count; i++) {
		struct page_info info = batch_info(&plain, i);

		batch_add_encoded(&encoded, &info, batch_encoded(&plain, i));
	}
	batch_decode(&encoded);

	assert_cost(&plain, KERNEL_lz4_compress_warp, ENCODE_INSTRUCTIONS_MAX,
		    ENCODE_CONFLICTS_MAX);
	assert_cost(&plain, KERNEL_pack_gather, PACK_INSTRUCTIONS_MAX, 0);
	assert_cost(&encoded, KERNEL_lz4_decompress_warp,
		    DECODE_INSTRUCTIONS_MAX, DECODE_CONFLICTS_MAX);
	batch_free(&plain);
	batch_free(&encoded);
	samples_free(&samples);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(full_pages_of_source),
	};

	device_open();
	if (!device_is_simulated()) {
		puts("only tests/gpusim counts instructions");
		return 77;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
