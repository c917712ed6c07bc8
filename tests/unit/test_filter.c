/* The filter for arrays of numbers: its bytes, its choice and its runs. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/util.h"
#include "cpu_ref/filtered.h"
#include "cpu_ref/solid.h"
#include "cpu_ref/vector.h"
#include "cpu_ref/words.h"
#include "tests/unit/sample_pages.h"

static uint8_t plain[RUN_BYTES], encoded[RUN_BYTES], back[RUN_BYTES];

static void fill_with_noise(uint8_t *bytes, size_t size, uint64_t *seed)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)sample_random(seed);
}

static void the_examples_of_the_manual_hold(void **state)
{
	const uint8_t sound[] = {
		0xee, 0x01, 0x00, 0x00, 0xff, 0x01, 0x02, 0xdd
	};
	const uint8_t columns[] = { 0x00, 0x01, 0x06, 0x02,
				    0x00, 0x00, 0xee, 0xdd };
	const uint8_t minus_one[] = { 0x00, 0x00, 0x80, 0xbf };
	const uint8_t rotated[] = { 0x01, 0x00, 0x00, 0x7f };

	(void)state;
	filter_ref_apply(sound, sizeof(sound), 0x4d, back);
	assert_memory_equal(back, columns, sizeof(columns));
	filter_ref_apply(minus_one, sizeof(minus_one), 0x82, back);
	assert_memory_equal(back, rotated, sizeof(rotated));
}

/* The buffers have the exact size, so that a sanitizer sees any overrun. */
static void check_paths(uint8_t filter, size_t size, uint64_t *seed)
{
	const struct vector_ops *paths[] = { &vector_portable, vector_best() };
	uint8_t *in = malloc(size), *out = malloc(size);

	fill_with_noise(in, size, seed);
	filter_ref_apply(in, size, filter, encoded);
	for (size_t i = 0; i < ARRAY_COUNT(paths); i++) {
		memset(out, 0x5a, size);
		filter_apply(paths[i], in, size, filter, out);
		assert_memory_equal(out, encoded, size);
		memcpy(plain, in, size);
		memset(in, 0x5a, size);
		filter_undo(paths[i], out, size, filter, in);
		assert_memory_equal(in, plain, size);
	}
	free(in);
	free(out);
}

static void every_path_gives_the_bytes_of_the_reference(void **state)
{
	uint64_t seed = 1;
	int valid = 0;

	(void)state;
	for (int filter = 0; filter < 256; filter++) {
		size_t block = VECTOR_BLOCK_WORDS * filter_width(filter);

		if (!filter_is_valid(filter))
			continue;
		valid++;
		for (size_t blocks = 0; blocks < 4; blocks++)
			for (size_t more = 1; more < 18; more++)
				check_paths(filter,
					    MAX(blocks * block + more, 3) - 2,
					    &seed);
		check_paths(filter, RUN_BYTES - sample_below(&seed, 9), &seed);
	}
	assert_int_equal(valid, 4 * (1 + 2 * (2 + 4 + 8)));
}

/* A random walk for each of `channels`, whose words alternate. */
static void make_walk(uint8_t layout, size_t channels, uint64_t *seed)
{
	size_t width = filter_width(layout), index = 0;
	uint64_t words[2] = { sample_random(seed), sample_random(seed) };
	uint64_t step = 1ULL << (5 * width);

	for (size_t at = filter_phase(layout); at + width <= RUN_BYTES;
	     at += width) {
		uint64_t *word = &words[index++ % channels];

		*word += sample_random(seed) % step - step / 2;
		word_store(plain + at, width, layout & FILTER_BIG_ENDIAN,
			   *word);
	}
}

static size_t size_of_best(uint64_t features, int level, enum run_kind kind)
{
	struct solid_result result;
	int err = solid_encode_best(plain, RUN_BYTES, level, features, encoded,
				    &result);

	if (err == -ENOSPC && kind == RUN_SOLID)
		return RUN_BYTES;
	assert_int_equal(err, 0);
	assert_int_equal(result.kind, kind);
	assert_int_equal(
		encoding_find(kind, CODEC_ZSTD)
			->decode_solid(encoded, result.size, back, RUN_BYTES),
		0);
	assert_memory_equal(back, plain, RUN_BYTES);
	return result.size;
}

/* The choice may be another filter, if that does as well as the true one. */
static void check_choice(uint8_t filter)
{
	size_t ideal, size = size_of_best(FEATURE_FILTER, 3, RUN_FILTERED);

	assert_int_equal(filtered_encode_with(filter, plain, RUN_BYTES, 3,
					      encoded, RUN_BYTES, &ideal),
			 0);
	assert_in_range(size, 1, ideal + ideal / 50);
	assert_in_range(size, 1, size_of_best(0, 3, RUN_SOLID) - 1);
}

static void any_width_order_and_phase_is_found(void **state)
{
	uint64_t seed = 2;

	(void)state;
	for (int layout = 0; layout < FILTER_DIFFERENCE; layout++) {
		if (!filter_is_valid(layout))
			continue;
		make_walk(layout, 1, &seed);
		check_choice(layout | FILTER_DIFFERENCE);
	}
	make_walk(1, 2, &seed);
	check_choice(1 | FILTER_DIFFERENCE_2);
}

static void unrelated_floats_have_their_exponents_gathered(void **state)
{
	uint64_t seed = 3;

	(void)state;
	for (size_t at = 1; at + 4 <= RUN_BYTES; at += 4) {
		float weight =
			((float)sample_below(&seed, 1 << 24) - (1 << 23)) /
			3e8f;

		memcpy(plain + at, &weight, sizeof(weight));
	}
	check_choice(2 | 1 << FILTER_PHASE_SHIFT | FILTER_ROTATE);
}

static void text_and_noise_get_no_filter(void **state)
{
	uint64_t seed = 4;

	(void)state;
	for (size_t at = 0; at < RUN_BYTES; at += PAGE_BYTES)
		sample_page(&seed, SAMPLE_TEXT, plain + at);
	assert_int_equal(size_of_best(FEATURE_FILTER, 9, RUN_SOLID),
			 size_of_best(0, 9, RUN_SOLID));
	for (size_t size = 1; size <= RUN_BYTES; size += 1 + size / 8) {
		fill_with_noise(plain, size, &seed);
		assert_int_equal(filtered_choose(plain, size), FILTER_NONE);
	}
}

/* Each copy has another phase, and no piece of the sample holds two. */
static void repeats_that_the_sample_misses_are_not_lost(void **state)
{
	enum { PERIOD = 20001 };
	uint64_t seed = 5;

	(void)state;
	make_walk(2, 1, &seed);
	for (size_t at = PERIOD; at < RUN_BYTES; at++)
		plain[at] = plain[at - PERIOD];
	assert_int_not_equal(filtered_choose(plain, RUN_BYTES), FILTER_NONE);
	assert_int_equal(size_of_best(FEATURE_FILTER, 9, RUN_SOLID),
			 size_of_best(0, 9, RUN_SOLID));
}

static void a_bad_run_is_refused(void **state)
{
	uint64_t seed = 6;

	(void)state;
	make_walk(1, 1, &seed);

	size_t size = size_of_best(FEATURE_FILTER, 3, RUN_FILTERED), unused;
	assert_int_equal(filtered_decode(encoded, 0, back, RUN_BYTES), -EIO);
	assert_int_equal(filtered_decode(encoded, size - 1, back, RUN_BYTES),
			 -EIO);
	assert_int_equal(filtered_decode(encoded, size, back, RUN_BYTES - 1),
			 -EIO);
	for (int filter = 0; filter < 256; filter++) {
		encoded[0] = filter;
		assert_int_equal(
			filtered_decode(encoded, size, back, RUN_BYTES),
			filter_is_valid(filter) ? 0 : -EIO);
	}
	assert_int_equal(filtered_encode(plain, RUN_BYTES, 3, encoded, size - 1,
					 &unused),
			 -ENOSPC);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_examples_of_the_manual_hold),
		cmocka_unit_test(every_path_gives_the_bytes_of_the_reference),
		cmocka_unit_test(any_width_order_and_phase_is_found),
		cmocka_unit_test(
			unrelated_floats_have_their_exponents_gathered),
		cmocka_unit_test(text_and_noise_get_no_filter),
		cmocka_unit_test(repeats_that_the_sample_misses_are_not_lost),
		cmocka_unit_test(a_bad_run_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
