/* rze and numeric: the pinned format, and every path against the reference. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/crc.h"
#include "base/util.h"
#include "cpu_ref/numeric.h"
#include "cpu_ref/rze.h"
#include "cpu_ref/vector.h"
#include "tests/unit/sample_pages.h"

#include <cmocka.h>

/* The reference, the portable path, and the best that this processor has. */
enum { REFERENCE, PORTABLE, BEST, PATHS };

static const struct vector_ops *ops_of(int path)
{
	return path == PORTABLE ? &vector_portable : vector_best();
}

static size_t encode(int path, enum codec_id codec, uint8_t param,
		     const uint8_t *page, uint8_t *out, size_t limit)
{
	if (path == REFERENCE)
		return (codec == CODEC_RZE
				? rze_ref_encode
				: numeric_ref_encode)(page, param, out, limit);
	return (codec == CODEC_RZE ? rze_encode : numeric_encode)(
		ops_of(path), page, param, out, limit);
}

/* Copies bytes to just before, or just after, memory that faults. */
static const uint8_t *beside_guard(const uint8_t *bytes, size_t size,
				   bool at_end)
{
	static uint8_t *room;
	size_t room_bytes = (size_t)getpagesize();

	if (!room) {
		room = mmap(NULL, 3 * room_bytes, PROT_NONE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		assert_ptr_not_equal(room, MAP_FAILED);
		room += room_bytes;
		assert_int_equal(
			mprotect(room, room_bytes, PROT_READ | PROT_WRITE), 0);
	}
	return memcpy(at_end ? room + room_bytes - size : room, bytes, size);
}

static int decode(int path, const struct page_info *info, const uint8_t *stream,
		  uint8_t *page)
{
	size_t size = info->encoded_bytes;
	bool rze = info->codec == CODEC_RZE;

	stream = beside_guard(stream, size, size % 4 != 0);
	memset(page, 0xee, PAGE_BYTES);
	if (path == REFERENCE)
		return (rze ? rze_ref_decode : numeric_ref_decode)(
			stream, size, info->param, page);
	return (rze ? rze_decode : numeric_decode)(ops_of(path), stream, size,
						   info->param, page);
}

/* Returns the size, with the stream in `expected` if that is under a page. */
static size_t check_round_trip(enum codec_id codec, uint8_t param,
			       const uint8_t *page, uint8_t *expected)
{
	uint8_t out[PAGE_BYTES], back[PAGE_BYTES];
	size_t size =
		encode(REFERENCE, codec, param, page, expected, PAGE_BYTES);
	struct page_info info = { .codec = codec,
				  .param = param,
				  .encoded_bytes = (uint16_t)size };

	for (int path = PORTABLE; path < PATHS; path++) {
		const uint8_t *guarded = beside_guard(page, PAGE_BYTES, true);

		assert_int_equal(encode(path, codec, param, guarded, out,
					MIN(size + 1, PAGE_BYTES)),
				 size);
		if (size < PAGE_BYTES)
			assert_memory_equal(out, expected, size);
	}
	for (int path = 0; path < PATHS && size < PAGE_BYTES; path++) {
		assert_int_equal(decode(path, &info, expected, back), 0);
		assert_memory_equal(back, page, PAGE_BYTES);
	}
	return size;
}

#define check_golden(codec, param, page, ...)                                  \
	do {                                                                   \
		const uint8_t golden[] = { __VA_ARGS__ };                      \
		uint8_t stream[PAGE_BYTES];                                    \
		assert_int_equal(check_round_trip(codec, param, page, stream), \
				 sizeof(golden));                              \
		assert_memory_equal(stream, golden, sizeof(golden));           \
	} while (0)

static void rze_gives_the_documented_bytes(void **state)
{
	const uint8_t page[PAGE_BYTES] = { [4] = 0xaa, [5] = 0xbb, [36] = 1 };

	(void)state;
	check_golden(CODEC_RZE, 0, page, 0xaa, 0xbb, 1, 0x30, 0, 0x10, 0, 0x33,
		     0, 3, 0, 3);
	check_golden(CODEC_RZE, 1, page, 0xaa, 0xbb, 1, 0, 4, 0, 4, 0, 0x0f, 0,
		     3, 0, 0, 0);
	check_golden(CODEC_RZE, 2, page, 0xaa, 0xbb, 0, 0, 1, 0, 0, 0, 2, 0, 5,
		     0, 3, 0);
	check_golden(CODEC_RZE, 3, page, 0, 0, 0, 0, 0xaa, 0xbb, 0, 0, 0, 0, 0,
		     0, 1, 0, 0, 0, 0x11, 0, 3, 0, 3);
}

static void numeric_gives_the_documented_bytes(void **state)
{
	uint8_t page[PAGE_BYTES];

	(void)state;
	/* 5, 6, 6, ...: only the lowest plane has a bit, that of word 1. */
	for (size_t i = 0; i < PAGE_BYTES; i++)
		page[i] = i % 2 ? 0 : 6;
	page[0] = 5;
	check_golden(CODEC_NUMERIC, 0x01, page, 5, 0, 2, 1, 0, 3, 0, 0x30,
		     0x80);
	/* From the peak, 6, it is word 0 that differs. */
	check_golden(CODEC_NUMERIC, 0x41, page, 6, 0, 1, 1, 0, 3, 0, 0x30,
		     0x80);
	/* Big-endian from byte 1: 6, ..., 6, then 5 by wrapping. -1 is 11. */
	check_golden(CODEC_NUMERIC, 0x0d, page, 6, 0, 0x80, 0x80, 0x80, 0, 0x80,
		     0x80, 1, 0, 0x80, 0xb8, 0x80);

	for (size_t i = 0; i < PAGE_BYTES; i++)
		page[i] = (uint8_t)(i % 8);
	check_golden(CODEC_NUMERIC, 0x03, page, 0, 1, 2, 3, 4, 5, 6, 7);
	check_golden(CODEC_NUMERIC, 0x17, page, 1, 0, 7, 6, 5, 4, 3, 2);
}

/* Stores hold these bytes: this checksum never changes. */
static void every_param_keeps_its_bytes(void **state)
{
	uint8_t page[PAGE_BYTES] = { 0 }, stream[PAGE_BYTES];
	uint32_t crc = 0, params = 0;

	(void)state;
	for (uint32_t i = 0; i < PAGE_BYTES / 4; i++)
		page[i * i / 257] =
			(uint8_t)(i < 400 ? i * 2654435761u >> 24 : 0);
	for (unsigned param = 0; param < 256; param++) {
		if (!numeric_param_is_valid(param))
			continue;

		size_t size =
			check_round_trip(CODEC_NUMERIC, param, page, stream);
		assert_in_range(size, 1, PAGE_BYTES - 1);
		crc = crc32c(crc, stream, size);
		params++;
	}
	for (unsigned param = 0; param < RZE_PARAMS; param++)
		crc = crc32c(crc, stream,
			     check_round_trip(CODEC_RZE, param, page, stream));
	assert_int_equal(params, 40);
	assert_int_equal(crc, 0x14f2423c);
}

static void edge_pages_agree(void **state)
{
	static const size_t places[] = { 0, 7, 8, 127, 128, 2048, 4088, 4095 };
	uint8_t page[PAGE_BYTES] = { 0 }, stream[PAGE_BYTES];

	(void)state;
	assert_int_equal(check_round_trip(CODEC_RZE, 2, page, stream), 0);
	for (size_t i = 0; i < 2 * ARRAY_COUNT(places); i++) {
		memset(page, i % 2 ? 0xff : 0, PAGE_BYTES);
		page[places[i / 2]] ^= 0xff;
		for (unsigned param = 0; param < 256; param++) {
			if (param < RZE_PARAMS)
				check_round_trip(CODEC_RZE, param, page,
						 stream);
			if (numeric_param_is_valid(param))
				check_round_trip(CODEC_NUMERIC, param, page,
						 stream);
		}
	}
}

static void random_pages_agree(void **state)
{
	uint8_t page[PAGE_BYTES], stream[PAGE_BYTES];
	uint64_t seed = 1;

	(void)state;
	for (int i = 0; i < 1500; i++) {
		size_t size = sample_any_page(&seed, page), best = PAGE_BYTES;
		uint8_t best_param = 0;

		check_round_trip(CODEC_NUMERIC, numeric_guess(page, size).param,
				 page, stream);
		check_round_trip(CODEC_NUMERIC, sample_numeric_param(&seed),
				 page, stream);
		for (unsigned param = 0; param < RZE_PARAMS; param++) {
			size = check_round_trip(CODEC_RZE, param, page, stream);
			best_param = size < best ? param : best_param;
			best = MIN(size, best);
		}
		for (int path = PORTABLE; path < PATHS && best < PAGE_BYTES;
		     path++)
			assert_int_equal(
				rze_choose(ops_of(path), page, PAGE_BYTES),
				best_param);
	}
}

/* Returns whether the paths, all alike, accepted the stream. */
static bool check_same_verdict(const struct page_info *info,
			       const uint8_t *stream)
{
	uint8_t expected[PAGE_BYTES], page[PAGE_BYTES];
	int err = decode(REFERENCE, info, stream, expected);

	assert_true(err == 0 || err == -EIO);
	for (int path = PORTABLE; path < PATHS; path++) {
		assert_int_equal(decode(path, info, stream, page), err);
		if (!err)
			assert_memory_equal(page, expected, PAGE_BYTES);
	}
	return !err;
}

static void damage_gets_one_verdict(void **state)
{
	uint8_t page[PAGE_BYTES], stream[PAGE_BYTES];
	size_t verdicts[2] = { 0 };
	uint64_t seed = 2;

	(void)state;
	for (int i = 0; i < 12000; i++) {
		size_t size = sample_any_page(&seed, page);
		struct page_info info = {
			.codec = i % 2 ? CODEC_RZE : CODEC_NUMERIC,
			.param = i % 2 ? sample_below(&seed, RZE_PARAMS)
				       : numeric_guess(page, size).param,
		};

		size = encode(BEST, info.codec, info.param, page, stream,
			      PAGE_BYTES);
		if (size >= PAGE_BYTES)
			continue;
		info.encoded_bytes = (uint16_t)size;
		sample_damage(&seed, &info, stream);
		verdicts[check_same_verdict(&info, stream)]++;
	}
	assert_true(verdicts[false] > 3000 && verdicts[true] > 500);
}

static void bad_params_are_rejected(void **state)
{
	const uint8_t base[8] = { 1 };

	(void)state;
	for (unsigned param = 0; param < 256; param++) {
		struct page_info rze = { .codec = CODEC_RZE, .param = param };
		struct page_info numeric = { .codec = CODEC_NUMERIC,
					     .param = param,
					     .encoded_bytes =
						     numeric_width(param) };

		assert_int_equal(check_same_verdict(&rze, base), param < 4);
		assert_int_equal(check_same_verdict(&numeric, base),
				 numeric_param_is_valid(param));
		numeric.encoded_bytes--;
		assert_false(check_same_verdict(&numeric, base));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rze_gives_the_documented_bytes),
		cmocka_unit_test(numeric_gives_the_documented_bytes),
		cmocka_unit_test(every_param_keeps_its_bytes),
		cmocka_unit_test(edge_pages_agree),
		cmocka_unit_test(random_pages_agree),
		cmocka_unit_test(damage_gets_one_verdict),
		cmocka_unit_test(bad_params_are_rejected),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
