#include "cpu_ref/encodings.h"

#include "base/util.h"
#include "cpu_ref/filtered.h"
#include "cpu_ref/heuristics.h"
#include "cpu_ref/solid.h"

const struct encoding encodings[] = {
	[CODEC_ZERO] = {
		.name = "zero",
		.codec = CODEC_ZERO,
		.kind = RUN_PAGED,
		.kernels = KERNELS_ENCODE | KERNELS_DECODE,
		.decode_page = zero_page_decode,
	},
	[CODEC_RAW] = {
		.name = "raw",
		.codec = CODEC_RAW,
		.kind = RUN_PAGED,
		.kernels = KERNELS_ENCODE | KERNELS_DECODE,
		.decode_page = raw_page_decode,
	},
	[CODEC_LZ4] = {
		.name = "lz4",
		.codec = CODEC_LZ4,
		.kind = RUN_PAGED,
		.kernels = KERNELS_ENCODE | KERNELS_DECODE,
		.encode_page = lz4_page_encode,
		.decode_page = lz4_page_decode,
	},
	[CODEC_RZE] = {
		.name = "rze",
		.codec = CODEC_RZE,
		.kind = RUN_PAGED,
		.kernels = KERNELS_ENCODE | KERNELS_DECODE,
		.tried_on = HINT_SPARSE,
		.choose_param = rze_page_param,
		.encode_page = rze_page_encode,
		.decode_page = rze_page_decode,
	},
	[CODEC_NUMERIC] = {
		.name = "numeric",
		.codec = CODEC_NUMERIC,
		.kind = RUN_PAGED,
		.kernels = KERNELS_ENCODE | KERNELS_DECODE,
		.tried_on = HINT_SMOOTH,
		.choose_param = numeric_page_param,
		.encode_page = numeric_page_encode,
		.decode_page = numeric_page_decode,
	},
	[CODEC_ZSTD] = {
		.name = "zstd",
		.codec = CODEC_ZSTD,
		.kind = RUN_SOLID,
		.kernels = KERNELS_ENCODE,
		.encode_solid = solid_encode,
		.decode_solid = solid_decode,
	},
	/* A new codec's row goes here, so that its index is its id. */
	/* Further kinds of solid run. A later one is tried first. */
	[CODEC_COUNT] = {
		.name = "filter",
		.codec = CODEC_ZSTD,
		.kind = RUN_FILTERED,
		.feature = FEATURE_FILTER,
		.kernels = KERNELS_ENCODE,
		.encode_solid = filtered_encode,
		.decode_solid = filtered_decode,
	},
};

const size_t encoding_count = ARRAY_COUNT(encodings);

const struct encoding *encoding_find(unsigned kind, unsigned codec)
{
	for (size_t row = codec; row < encoding_count; row++)
		if (encodings[row].codec == codec &&
		    encodings[row].kind == kind)
			return &encodings[row];
	return NULL;
}

uint64_t encoding_features(void)
{
	uint64_t features = 0;

	for (size_t row = 0; row < encoding_count; row++)
		features |= encodings[row].feature;
	return features;
}

const char *codec_name(enum codec_id codec)
{
	return (unsigned)codec < CODEC_COUNT ? encodings[codec].name
					     : "unknown";
}
