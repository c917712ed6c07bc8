#include "cpu_ref/filtered.h"

#include <errno.h>
#include <stdlib.h>

#include "base/util.h"
#include "cpu_ref/solid.h"
#include "cpu_ref/vector.h"

enum { TRIAL_BYTES = 8192, TRIAL_PIECES = 2, TRIAL_LEVEL = 1 };

int filtered_encode_with(uint8_t filter, const void *plain, size_t plain_bytes,
			 int level, void *out, size_t capacity,
			 size_t *size_out)
{
	uint8_t *header = out;
	size_t frame_bytes;

	if (capacity < FILTERED_HEADER_BYTES)
		return -ENOSPC;

	uint8_t *columns = malloc(plain_bytes);
	if (!columns)
		return -ENOMEM;
	filter_apply(vector_best(), plain, plain_bytes, filter, columns);

	struct solid_columns input = {
		.bytes = columns,
		.size = plain_bytes,
		.count = filter_width(filter),
		.column_bytes = filter_words(filter, plain_bytes),
	};
	int err = solid_encode_columns(
		&input, level, header + FILTERED_HEADER_BYTES,
		capacity - FILTERED_HEADER_BYTES, &frame_bytes);
	free(columns);
	if (err)
		return err;
	*header = filter;
	*size_out = FILTERED_HEADER_BYTES + frame_bytes;
	return 0;
}

/*
 * Entropy says which filter is best, but not what zstd would gain from repeats
 * that the filter cuts apart. So zstd gets a sample in both forms.
 */
uint8_t filtered_choose(const uint8_t *plain, size_t plain_bytes)
{
	uint8_t filter = filter_guess(plain, plain_bytes);
	uint8_t sample[TRIAL_BYTES], out[TRIAL_BYTES];
	size_t sample_bytes = MIN(plain_bytes, TRIAL_BYTES) / 16 * 16;
	size_t with_filter, without;

	if (filter == FILTER_NONE)
		return FILTER_NONE;
	filter_take_sample(plain, plain_bytes, TRIAL_PIECES, sample,
			   sample_bytes);
	if (filtered_encode_with(filter, sample, sample_bytes, TRIAL_LEVEL, out,
				 sample_bytes, &with_filter))
		return FILTER_NONE;
	if (solid_encode(sample, sample_bytes, TRIAL_LEVEL, out, sample_bytes,
			 &without))
		return filter;
	return with_filter < without ? filter : FILTER_NONE;
}

int filtered_encode(const void *plain, size_t plain_bytes, int level, void *out,
		    size_t capacity, size_t *size_out)
{
	uint8_t filter = filtered_choose(plain, plain_bytes);

	if (filter == FILTER_NONE)
		return -ENOSPC;
	return filtered_encode_with(filter, plain, plain_bytes, level, out,
				    capacity, size_out);
}

int filtered_decode(const void *encoded, size_t encoded_bytes, void *plain,
		    size_t plain_bytes)
{
	const uint8_t *header = encoded;

	if (encoded_bytes < FILTERED_HEADER_BYTES || !filter_is_valid(*header))
		return -EIO;

	uint8_t *columns = malloc(plain_bytes);
	if (!columns)
		return -ENOMEM;

	int err = solid_decode(header + FILTERED_HEADER_BYTES,
			       encoded_bytes - FILTERED_HEADER_BYTES, columns,
			       plain_bytes);
	if (!err)
		filter_undo(vector_best(), columns, plain_bytes, *header,
			    plain);
	free(columns);
	return err;
}
