/* page_encode() and page_decode(), the LZ4 references, and solid frames. */
#include <errno.h>
#include <lz4.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include "base/crc.h"
#include "base/util.h"
#include "cpu_ref/heuristics.h"
#include "cpu_ref/lz4_ref.h"
#include "cpu_ref/numeric.h"
#include "cpu_ref/page.h"
#include "cpu_ref/solid.h"
#include "tests/unit/sample_pages.h"

#include <cmocka.h>

struct encoded {
	struct page_info info;
	uint8_t bytes[PAGE_BYTES];
};

static struct page_info describe(const uint8_t *page, size_t size)
{
	return (struct page_info){ .crc = crc32c(0, page, PAGE_BYTES),
				   .plain_bytes = (uint16_t)size };
}

static void check_decodes_to(const struct encoded *e, const uint8_t *page)
{
	uint8_t back[PAGE_BYTES];

	memset(back, 0xee, sizeof(back));
	assert_int_equal(page_decode(&e->info, e->bytes, back), 0);
	assert_memory_equal(back, page, PAGE_BYTES);
	assert_int_equal(e->info.encoded_bytes == e->info.plain_bytes,
			 e->info.codec == CODEC_RAW);
}

static struct encoded encode(const uint8_t *page, size_t size,
			     enum codec_set codecs,
			     struct page_history *history)
{
	struct encoded e = { .info = describe(page, size) };

	page_encode(page, codecs, history, &e.info, e.bytes);
	check_decodes_to(&e, page);
	return e;
}

static struct page_info encode_first(const uint8_t *page)
{
	return encode(page, PAGE_BYTES, CODECS_AUTO,
		      &(struct page_history){ 0 })
		.info;
}

static void any_page_comes_back(void **state)
{
	struct page_history history = { 0 }, named = { 0 };
	size_t chosen[CODEC_COUNT] = { 0 };
	uint8_t page[PAGE_BYTES];
	uint64_t seed = 1;

	(void)state;
	for (int i = 0; i < 6000; i++) {
		size_t size = sample_any_page(&seed, page);
		enum codec_id codec = CODEC_LZ4 + i / 16 % 3;
		struct encoded lz4 = encode(page, size, CODECS_LZ4, &history);
		struct encoded e = encode(page, size, CODECS_AUTO,
					  &(struct page_history){ 0 });

		assert_in_range(lz4.info.codec, CODEC_ZERO, CODEC_LZ4);
		assert_true(e.info.encoded_bytes <= lz4.info.encoded_bytes);
		chosen[encode(page, size, CODECS_AUTO, &history).info.codec]++;

		page_encode_as(page, codec, &named, &e.info, e.bytes);
		check_decodes_to(&e, page);
		assert_true(e.info.codec == codec || e.info.codec <= CODEC_RAW);
	}
	for (int codec = 0; codec < CODEC_ZSTD; codec++)
		assert_true(chosen[codec] > 20);
}

static void every_length_comes_back(void **state)
{
	uint8_t page[PAGE_BYTES];
	uint64_t seed = 2;

	(void)state;
	for (size_t size = 1; size <= PAGE_BYTES; size++) {
		sample_page(&seed, size % SAMPLE_KINDS, page);
		memset(page + size, 0, PAGE_BYTES - size);
		encode(page, size, CODECS_AUTO, &(struct page_history){ 0 });
	}
}

static void the_first_page_finds_its_layout(void **state)
{
	uint8_t page[PAGE_BYTES], out[PAGE_BYTES];
	uint64_t seed = 3;

	(void)state;
	for (unsigned param = 0; param < 256; param++) {
		bool weights = param & NUMERIC_FROM_PEAK;

		if (!numeric_param_is_valid(param) ||
		    (weights && param & NUMERIC_BIG_ENDIAN))
			continue;
		if (weights)
			sample_weights(&seed, param, page);
		else
			sample_walk(&seed, param, 8 * numeric_width(param) - 9,
				    page);

		size_t ideal = numeric_ref_encode(page, param, out, PAGE_BYTES);
		struct page_info info = encode_first(page);
		assert_int_equal(info.codec, CODEC_NUMERIC);
		assert_in_range(info.encoded_bytes, 1, ideal + ideal / 32);
	}
}

static void weights_shrink_more_from_the_peak(void **state)
{
	uint8_t page[PAGE_BYTES], out[PAGE_BYTES];
	uint64_t seed = 4;

	(void)state;
	sample_weights(&seed, 1, page);

	struct page_info info = encode_first(page);
	assert_int_equal(info.param, 1 | NUMERIC_FROM_PEAK);
	assert_true(info.encoded_bytes < PAGE_BYTES / 1.39);
	assert_true(
		info.encoded_bytes <
		0.95 * (double)numeric_ref_encode(page, 1, out, PAGE_BYTES));
}

static void sparse_words_get_their_width(void **state)
{
	uint8_t page[PAGE_BYTES];
	uint64_t seed = 5;

	(void)state;
	for (unsigned param = 0; param < 4; param++) {
		sample_page(&seed, SAMPLE_NOISE, page);
		for (size_t at = 0; at < PAGE_BYTES; at += 1u << param)
			if (sample_below(&seed, 4))
				memset(page + at, 0, 1u << param);

		struct page_info info = encode_first(page);
		assert_int_equal(info.codec, CODEC_RZE);
		assert_int_equal(info.param, param);
	}
}

static void history_yields_when_the_data_changes(void **state)
{
	uint8_t page[PAGE_BYTES];
	uint64_t seed = 6;

	(void)state;
	for (int pages = 1; pages < 40; pages++) {
		struct page_history history = { 0 };

		for (int i = 0; i < pages; i++) {
			sample_walk(&seed, 2, 9, page);
			assert_int_equal(
				encode(page, PAGE_BYTES, CODECS_AUTO, &history)
					.info.codec,
				CODEC_NUMERIC);
		}

		/* Just as smooth, but it repeats, so LZ4 is far better. */
		for (size_t at = 256; at < PAGE_BYTES; at++)
			page[at] = page[at - 256];

		struct page_history later = history;
		for (int i = 0;
		     encode(page, PAGE_BYTES, CODECS_AUTO, &later).info.codec !=
		     CODEC_LZ4;
		     i++)
			assert_true(i < 15);

		later = history;
		sample_page(&seed, SAMPLE_TEXT, page);
		assert_int_equal(encode(page, PAGE_BYTES, CODECS_AUTO, &later)
					 .info.codec,
				 CODEC_LZ4);

		sample_walk(&seed, 1 | NUMERIC_BIG_ENDIAN, 6, page);
		assert_int_equal(numeric_width(encode(page, PAGE_BYTES,
						      CODECS_AUTO, &history)
						       .info.param),
				 2);
	}
}

static void noise_does_not_hide_what_follows(void **state)
{
	uint8_t page[PAGE_BYTES], text[PAGE_BYTES];
	struct page_history history = { 0 };
	uint64_t seed = 10;
	int skipped = 0;

	(void)state;
	sample_page(&seed, SAMPLE_TEXT, text);
	for (size_t i = 0; i < 400; i++) {
		sample_page(&seed, SAMPLE_NOISE, page);
		assert_int_equal(encode(page, PAGE_BYTES, CODECS_AUTO, &history)
					 .info.codec,
				 CODEC_RAW);
		skipped += hints_of_page(page, PAGE_BYTES) & HINT_NOISY &&
			   hints_find_no_repeats(page);

		/* Half the page becomes a repeat or text. */
		size_t half = PAGE_BYTES / 2,
		       period = 1 + sample_below(&seed, half >> i % 8);
		for (size_t at = half; at < PAGE_BYTES; at++)
			page[at] = i % 3 ? page[at - period] : text[at];
		assert_int_equal(encode(page, PAGE_BYTES, CODECS_AUTO, &history)
					 .info.codec,
				 CODEC_LZ4);
	}
	assert_true(skipped > 360);
}

static void damage_never_gives_other_bytes(void **state)
{
	uint8_t page[PAGE_BYTES], back[PAGE_BYTES];
	uint64_t seed = 7;
	int rejected = 0;

	(void)state;
	for (int i = 0; i < 6000; i++) {
		size_t size = sample_any_page(&seed, page);
		struct encoded e = encode(page, size, CODECS_AUTO,
					  &(struct page_history){ 0 });

		sample_damage(&seed, &e.info, e.bytes);
		if (page_decode(&e.info, e.bytes, back) == -EIO)
			rejected++;
		else
			assert_memory_equal(back, page, PAGE_BYTES);
	}
	assert_true(rejected > 4000);
}

static void impossible_descriptions_are_rejected(void **state)
{
	uint8_t page[2 * PAGE_BYTES] = { 0 }, back[PAGE_BYTES];
	uint32_t crc = crc32c(0, page, PAGE_BYTES);
	const struct page_info good = { crc, 9, 9, CODEC_RAW, 0 };
	const struct page_info bad[] = {
		{ crc, 0, 0, CODEC_ZERO, 0 },
		{ crc, 9, 1, CODEC_ZERO, 0 },
		{ crc, 9, 0, CODEC_ZERO, 1 },
		{ crc, 9, 8, CODEC_RAW, 0 },
		{ crc, 9, 9, CODEC_RAW, 1 },
		{ crc ^ 1, 9, 9, CODEC_RAW, 0 },
		{ crc, PAGE_BYTES + 1, PAGE_BYTES + 1, CODEC_RAW, 0 },
		{ crc, 9, 0, CODEC_LZ4, 0 },
		{ crc, 1, 2, CODEC_NUMERIC, 1 },
		{ crc, 9, 9, CODEC_ZSTD, 0 },
		{ crc, 9, 9, CODEC_COUNT, 0 },
	};

	(void)state;
	assert_int_equal(page_decode(&good, page, back), 0);
	for (size_t i = 0; i < ARRAY_COUNT(bad); i++)
		assert_int_equal(page_decode(&bad[i], page, back), -EIO);
}

static void the_lz4_references_agree_with_liblz4(void **state)
{
	uint8_t page[PAGE_BYTES], out[PAGE_BYTES], back[PAGE_BYTES];
	size_t twin_total = 0, library_total = 0;
	uint64_t seed = 8;

	(void)state;
	for (int i = 0; i < 2000; i++) {
		int size = (int)sample_any_page(&seed, page);
		int twin = (int)lz4_ref_encode(page, size, out);

		if (twin) {
			assert_int_equal(LZ4_decompress_safe((char *)out,
							     (char *)back, twin,
							     size),
					 size);
			assert_memory_equal(back, page, size);
		}

		int library = LZ4_compress_default((char *)page, (char *)out,
						   size, size - 1);
		if (library) {
			memset(back, 0xee, sizeof(back));
			assert_int_equal(
				lz4_ref_decode(out, library, back, size), 0);
			assert_memory_equal(back, page, size);
			assert_int_equal(
				lz4_ref_decode(out, library - 1, back, size),
				-EIO);
			assert_int_equal(
				lz4_ref_decode(out, library, back, size - 1),
				-EIO);
		}
		twin_total += twin ? twin : size;
		library_total += library ? library : size;
	}
	assert_true(twin_total <= library_total);
}

/* Runs in a thread, so that a leak checker sees its contexts freed. */
static void *check_solid_frames(void *unused)
{
	static uint8_t run[RUN_BYTES], frame[RUN_BYTES], back[RUN_BYTES + 1];
	uint64_t seed = 9;
	size_t size;

	for (size_t at = 0; at < RUN_BYTES; at += PAGE_BYTES)
		sample_page(&seed, SAMPLE_TEXT, run + at);

	bool good =
		solid_encode(run, RUN_BYTES, 9, frame, 100, &size) == -ENOSPC &&
		solid_encode(run, RUN_BYTES, 9, frame, RUN_BYTES / 4, &size) ==
			0 &&
		solid_decode(frame, size - 1, back, RUN_BYTES) == -EIO &&
		solid_decode(frame, size, back, RUN_BYTES - 1) == -EIO &&
		solid_decode(frame, size, back, RUN_BYTES + 1) == -EIO &&
		solid_decode(run, size, back, RUN_BYTES) == -EIO &&
		solid_decode(frame, size, back, RUN_BYTES) == 0 &&
		memcmp(back, run, RUN_BYTES) == 0;
	return good ? run : unused;
}

static void solid_frames_have_an_exact_size(void **state)
{
	pthread_t thread;
	void *result;

	(void)state;
	assert_int_equal(
		pthread_create(&thread, NULL, check_solid_frames, NULL), 0);
	assert_int_equal(pthread_join(thread, &result), 0);
	assert_non_null(result);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_page_comes_back),
		cmocka_unit_test(every_length_comes_back),
		cmocka_unit_test(the_first_page_finds_its_layout),
		cmocka_unit_test(weights_shrink_more_from_the_peak),
		cmocka_unit_test(sparse_words_get_their_width),
		cmocka_unit_test(history_yields_when_the_data_changes),
		cmocka_unit_test(noise_does_not_hide_what_follows),
		cmocka_unit_test(damage_never_gives_other_bytes),
		cmocka_unit_test(impossible_descriptions_are_rejected),
		cmocka_unit_test(the_lz4_references_agree_with_liblz4),
		cmocka_unit_test(solid_frames_have_an_exact_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
