/*
 * libFuzzer target for filtered runs. An input is a filter, a plain size (16
 * bits) and some bytes. The bytes are decoded as a damaged run, then as the
 * columns inside a sound frame, and are last encoded as plain data.
 */
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "cpu_ref/filtered.h"
#include "cpu_ref/solid.h"
#include "cpu_ref/vector.h"
#include "tests/fuzz/fuzz.h"

enum { HEADER_BYTES = 3 };

static uint8_t encoded[RUN_BYTES], columns[RUN_BYTES];

static void decode_as_run(uint8_t filter, const uint8_t *bytes, size_t size,
			  size_t plain_bytes)
{
	uint8_t *run = malloc(1 + size), *plain = malloc(plain_bytes);

	require(run && plain);
	run[0] = filter;
	memcpy(run + 1, bytes, size);

	int err = filtered_decode(run, 1 + size, plain, plain_bytes);
	require(err == -EIO || (!err && filter_is_valid(filter)));
	free(plain);
	free(run);
}

/* Any columns are those of some data, and the reference must give them back. */
static void decode_as_columns(uint8_t filter, const uint8_t *bytes, size_t size)
{
	uint8_t *plain = malloc(size);
	size_t frame_bytes;

	require(plain);
	encoded[0] = filter;
	require(!solid_encode(bytes, size, 1, encoded + 1, RUN_BYTES - 1,
			      &frame_bytes));

	int err = filtered_decode(encoded, 1 + frame_bytes, plain, size);
	require(err == (filter_is_valid(filter) ? 0 : -EIO));
	if (!err) {
		filter_ref_apply(plain, size, filter, columns);
		require(memcmp(columns, bytes, size) == 0);
		filter_undo(&vector_portable, bytes, size, filter, columns);
		require(memcmp(columns, plain, size) == 0);
	}
	free(plain);
}

/* Undoing a filter on small residuals gives numbers that invite one. */
static void encode_as_plain(uint8_t filter, const uint8_t *bytes, size_t size,
			    size_t plain_bytes)
{
	uint8_t *plain = malloc(plain_bytes);
	struct solid_result result;

	require(plain);
	for (size_t i = 0; i < plain_bytes; i++)
		columns[i] = bytes[i % size] >> 8 * i / plain_bytes;
	filter_undo(vector_best(), columns, plain_bytes,
		    filter_is_valid(filter) ? filter : FILTER_NONE, plain);

	int err = solid_encode_best(plain, plain_bytes, 1, FEATURE_FILTER,
				    encoded, &result);
	require(!err || err == -ENOSPC);
	if (!err) {
		require(!encoding_find(result.kind, CODEC_ZSTD)
				 ->decode_solid(encoded, result.size, columns,
						plain_bytes));
		require(memcmp(columns, plain, plain_bytes) == 0);
	}
	free(plain);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size <= HEADER_BYTES || size > RUN_BYTES / 2)
		return 0;

	size_t plain_bytes = 1 + (data[1] | data[2] << 8);
	const uint8_t *bytes = data + HEADER_BYTES;

	size -= HEADER_BYTES;
	decode_as_run(data[0], bytes, size, plain_bytes);
	decode_as_columns(data[0], bytes, size);
	encode_as_plain(data[0], bytes, size, plain_bytes);
	return 0;
}
