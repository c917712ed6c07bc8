/*
 * libFuzzer target for everything in cpu_ref/. An input is a codec, a param, a
 * plain size (16 bits) and some bytes. The bytes go to the decoders as a
 * stream, and to the encoders as a page. Paths that disagree abort.
 */
#include <stdlib.h>
#include <string.h>

#include "base/crc.h"
#include "base/util.h"
#include "cpu_ref/lz4_ref.h"
#include "cpu_ref/numeric.h"
#include "cpu_ref/page.h"
#include "cpu_ref/rze.h"
#include "cpu_ref/solid.h"
#include "cpu_ref/vector.h"
#include "tests/fuzz/fuzz.h"

enum { HEADER_BYTES = 4 };

static int decode_by_reference(const struct page_info *info,
			       const uint8_t *stream, uint8_t *page)
{
	size_t size = info->encoded_bytes;

	if (info->codec == CODEC_RZE)
		return rze_ref_decode(stream, size, info->param, page);
	if (info->codec == CODEC_NUMERIC)
		return numeric_ref_decode(stream, size, info->param, page);
	return lz4_ref_decode(stream, size, page, info->plain_bytes);
}

static void compare_paths(const struct page_info *info, const uint8_t *stream,
			  int expected_err, const uint8_t *expected)
{
	const struct vector_ops *paths[] = { &vector_portable, vector_best() };
	uint8_t page[PAGE_BYTES];

	for (size_t i = 0; i < ARRAY_COUNT(paths); i++) {
		int err = (info->codec == CODEC_RZE ? rze_decode
						    : numeric_decode)(
			paths[i], stream, info->encoded_bytes, info->param,
			page);

		require(err == expected_err);
		require(err || memcmp(page, expected, PAGE_BYTES) == 0);
	}
}

/* The checksum is that of the reference's page, so it rejects nothing more. */
static void fuzz_decoders(struct page_info info, const uint8_t *stream)
{
	uint8_t expected[PAGE_BYTES] = { 0 }, page[PAGE_BYTES];
	bool vector = info.codec == CODEC_RZE || info.codec == CODEC_NUMERIC;
	int err = decode_by_reference(&info, stream, expected);

	if (vector)
		compare_paths(&info, stream, err, expected);
	memset(expected + info.plain_bytes, 0, PAGE_BYTES - info.plain_bytes);
	info.crc = crc32c(0, expected, PAGE_BYTES);

	bool accepted = page_decode(&info, stream, page) == 0;
	if (vector)
		require(accepted ==
			(!err && info.encoded_bytes <= info.plain_bytes));
	if (accepted && !err && info.codec >= CODEC_LZ4)
		require(memcmp(page, expected, PAGE_BYTES) == 0);
}

static void fuzz_encoders(uint8_t param, const uint8_t *bytes, size_t size)
{
	uint8_t plain[PAGE_BYTES] = { 0 }, back[PAGE_BYTES];
	uint8_t out[PAGE_BYTES], expected[PAGE_BYTES];
	struct page_history history = { 0 };
	struct page_info info = { .plain_bytes = (uint16_t)size };

	memcpy(plain, bytes, size);
	info.crc = crc32c(0, plain, PAGE_BYTES);
	for (int round = 0; round < 2; round++) {
		page_encode(plain, CODECS_AUTO, &history, &info, out);
		require(page_decode(&info, out, back) == 0);
		require(memcmp(back, plain, PAGE_BYTES) == 0);
	}
	if (!numeric_param_is_valid(param))
		return;
	size = numeric_encode(&vector_portable, plain, param, expected,
			      PAGE_BYTES);
	require(numeric_encode(vector_best(), plain, param, out, PAGE_BYTES) ==
		size);
	require(size >= PAGE_BYTES || memcmp(out, expected, size) == 0);
}

static void fuzz_solid(const uint8_t *frame, size_t size, size_t plain_bytes)
{
	uint8_t *plain = malloc(plain_bytes);

	require(plain);
	require(solid_decode(frame, size, plain, plain_bytes) <= 0);
	free(plain);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < HEADER_BYTES || size > HEADER_BYTES + PAGE_BYTES)
		return 0;

	const uint8_t *bytes = data + HEADER_BYTES;
	struct page_info info = {
		.codec = data[0] % (CODEC_COUNT + 1),
		.param = data[1],
		.plain_bytes = 1 + (data[2] | data[3] << 8) % PAGE_BYTES,
		.encoded_bytes = (uint16_t)(size - HEADER_BYTES),
	};

	if (info.codec == CODEC_ZSTD)
		fuzz_solid(bytes, info.encoded_bytes, info.plain_bytes);
	else if (info.codec == CODEC_COUNT && info.encoded_bytes)
		fuzz_encoders(info.param, bytes, info.encoded_bytes);
	else
		fuzz_decoders(info, bytes);
	return 0;
}
