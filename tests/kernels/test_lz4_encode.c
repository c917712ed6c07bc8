/* The LZ4 encoder and the compaction, against the serial twin and liblz4. */
#include <lz4.h>
#include <string.h>

#include "base/util.h"
#include "cpu_ref/lz4_ref.h"
#include "tests/kernels/batch.h"
#include "tests/kernels/check.h"

static void assert_equals_twin(const struct batch *batch, size_t i)
{
	const struct kernel_page *page = &batch->pages[i];
	const uint8_t *plain = batch_plain(batch, i);
	uint8_t twin[PAGE_BYTES];
	char decoded[PAGE_BYTES];
	size_t size = lz4_ref_encode(plain, page->plain_bytes, twin);

	assert_int_equal(page->param, 0);
	if (page_is_zero(plain)) {
		assert_int_equal(page->codec, CODEC_ZERO);
		assert_int_equal(page->encoded_bytes, 0);
	} else if (!size) {
		assert_int_equal(page->codec, CODEC_RAW);
		assert_int_equal(page->encoded_bytes, page->plain_bytes);
		assert_memory_equal(batch_encoded(batch, i), plain,
				    page->plain_bytes);
	} else {
		assert_int_equal(page->codec, CODEC_LZ4);
		assert_int_equal(page->encoded_bytes, size);
		assert_memory_equal(batch_encoded(batch, i), twin, size);

		/* An exact capacity makes liblz4 enforce the end-of-block
		 * rules. */
		assert_int_equal(LZ4_decompress_safe(
					 (const char *)batch_encoded(batch, i),
					 decoded, (int)size,
					 (int)page->plain_bytes),
				 page->plain_bytes);
		assert_memory_equal(decoded, plain, page->plain_bytes);
	}
}

/* Encodes the samples as one batch, and frees them. */
static void assert_all_equal_twin(struct samples *samples)
{
	struct batch batch = { 0 };

	assert_true(samples->count);
	for (size_t i = 0; i < samples->count; i++)
		batch_add_plain(&batch, &samples->pages[i], 0);
	batch_encode(&batch, CODECS_LZ4);
	for (size_t i = 0; i < batch.count; i++)
		assert_equals_twin(&batch, i);
	batch_free(&batch);
	samples_free(samples);
}

static void repeat(uint8_t *bytes, size_t at, size_t offset, size_t length)
{
	for (size_t i = at; i < at + length; i++)
		bytes[i] = bytes[i - offset];
}

static void add_periodic(struct samples *samples, unsigned *seed, uint32_t size,
			 uint32_t period)
{
	uint8_t *bytes = samples_add(samples, size)->bytes;

	period = MIN(period, size);
	random_fill(seed, bytes, period);
	repeat(bytes, period, period, size - period);
}

static void real_pages(void **state)
{
	struct samples samples = { 0 };

	(void)state;
	samples_add_real(&samples, 401);
	assert_all_equal_twin(&samples);
}

static void blocks_partly_filled(void **state)
{
	(void)state;
	for (size_t count = 1; count <= 2 * KERNEL_BLOCK_WARPS; count++) {
		struct samples samples = { 0 };

		samples_add_tree(&samples, samples_source_tree(), count);
		assert_all_equal_twin(&samples);
	}
}

/* Also more pages than the scan takes in one round. */
static void every_short_tail(void **state)
{
	struct samples samples = { 0 };
	unsigned seed = 1;

	(void)state;
	for (uint32_t size = 1; size <= 140; size++) {
		samples_add(&samples, size);
		add_periodic(&samples, &seed, size, 1);
		add_periodic(&samples, &seed, size, 7);
		add_periodic(&samples, &seed, size, size);
	}
	assert_all_equal_twin(&samples);
}

static void periodic_pages(void **state)
{
	static const uint32_t periods[] = { 1,	2,  3,	 4,    5,    16,  31,
					    32, 33, 255, 2048, 4080, 4096 };
	struct samples samples = { 0 };
	unsigned seed = 2;

	(void)state;
	for (size_t i = 0; i < ARRAY_COUNT(periods); i++) {
		add_periodic(&samples, &seed, PAGE_BYTES, periods[i]);
		add_periodic(&samples, &seed, PAGE_BYTES - 1 - i, periods[i]);
	}
	assert_all_equal_twin(&samples);
}

static void one_bit_is_not_zero(void **state)
{
	struct samples samples = { 0 };

	(void)state;
	samples_add(&samples, PAGE_BYTES);
	for (size_t at = 0; at < PAGE_BYTES; at += 117)
		samples_add(&samples, PAGE_BYTES)->bytes[at] = 1 << at % 8;
	assert_all_equal_twin(&samples);
}

/* Each side of every length at which one more length byte is needed. */
static void lengths_at_their_limits(void **state)
{
	static const uint32_t lengths[] = {
		14, 15, 16,  17,  18,  19,  20,	 47,
		48, 49, 269, 270, 273, 274, 525, 529
	};
	struct samples samples = { 0 };
	unsigned seed = 3;

	(void)state;
	for (size_t i = 0; i < ARRAY_COUNT(lengths); i++) {
		uint32_t n = lengths[i];
		uint8_t *bytes = samples_add(&samples, 3 * n)->bytes;

		random_fill(&seed, bytes, 3 * n);
		repeat(bytes, n, n, n);
	}
	assert_all_equal_twin(&samples);
}

/* One match in noise, growing a byte at a time past break-even. */
static void pages_that_barely_shrink(void **state)
{
	struct samples samples = { 0 };
	unsigned seed = 4;

	(void)state;
	for (size_t length = 16; length < 28; length++) {
		uint8_t *bytes = samples_add(&samples, PAGE_BYTES)->bytes;

		random_fill(&seed, bytes, PAGE_BYTES);
		repeat(bytes, 40, 30, length);
		bytes[39] = ~bytes[9];
		bytes[40 + length] = ~bytes[10 + length];
	}
	assert_all_equal_twin(&samples);
}

/* Small alphabets give the densest matches and the most equal hashes. */
static void random_pages(void **state)
{
	struct samples samples = { 0 };
	unsigned seed = 5;

	(void)state;
	for (uint32_t i = 0; i < 60; i++) {
		uint32_t size = PAGE_BYTES - i % 2 * random_below(&seed, 4000);
		uint8_t *bytes = samples_add(&samples, size)->bytes;

		for (size_t at = 0; at < size; at++)
			bytes[at] =
				(uint8_t)random_below(&seed, 2 + i * i / 16);
		for (size_t at = 1; i % 3 && at + 64 < size; at += 64)
			repeat(bytes, at, 1 + random_below(&seed, at),
			       random_below(&seed, 64));
	}
	assert_all_equal_twin(&samples);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(real_pages),
		cmocka_unit_test(blocks_partly_filled),
		cmocka_unit_test(every_short_tail),
		cmocka_unit_test(periodic_pages),
		cmocka_unit_test(one_bit_is_not_zero),
		cmocka_unit_test(lengths_at_their_limits),
		cmocka_unit_test(pages_that_barely_shrink),
		cmocka_unit_test(random_pages),
	};

	device_open();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
