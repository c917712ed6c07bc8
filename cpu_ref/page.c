#include "cpu_ref/page.h"

#include <errno.h>
#include <string.h>

#include "base/crc.h"
#include "cpu_ref/encodings.h"
#include "cpu_ref/numeric.h"
#include "cpu_ref/rze.h"
#include "cpu_ref/vector.h"

static int decode_rze(const uint8_t *encoded, size_t encoded_bytes,
		      uint8_t param, uint8_t *plain, size_t plain_bytes)
{
	(void)plain_bytes;
	return rze_decode(vector_best(), encoded, encoded_bytes, param, plain);
}

static int decode_numeric(const uint8_t *encoded, size_t encoded_bytes,
			  uint8_t param, uint8_t *plain, size_t plain_bytes)
{
	(void)plain_bytes;
	return numeric_decode(vector_best(), encoded, encoded_bytes, param,
			      plain);
}

static const struct codec {
	const char *name;
	codec_decode_fn *decode;
} table[CODEC_COUNT] = {
	[CODEC_ZERO] = { "zero", zero_decode },
	[CODEC_RAW] = { "raw", raw_decode },
	[CODEC_LZ4] = { "lz4", lz4_decode },
	[CODEC_RZE] = { "rze", decode_rze },
	[CODEC_NUMERIC] = { "numeric", decode_numeric },
	[CODEC_ZSTD] = { "zstd", NULL },
};

const char *codec_name(enum codec_id codec)
{
	return (unsigned)codec < CODEC_COUNT ? table[codec].name : "unknown";
}

bool page_is_zero(const uint8_t *plain)
{
	static const uint8_t zeros[PAGE_BYTES];

	return memcmp(plain, zeros, PAGE_BYTES) == 0;
}

int page_decode(const struct page_info *info, const uint8_t *encoded,
		uint8_t *plain)
{
	size_t plain_bytes = info->plain_bytes;

	if (info->codec >= CODEC_COUNT || !table[info->codec].decode ||
	    plain_bytes == 0 || plain_bytes > PAGE_BYTES ||
	    info->encoded_bytes > plain_bytes)
		return -EIO;

	int err = table[info->codec].decode(encoded, info->encoded_bytes,
					    info->param, plain, plain_bytes);
	if (err)
		return err;
	memset(plain + plain_bytes, 0, PAGE_BYTES - plain_bytes);
	return crc32c(0, plain, PAGE_BYTES) == info->crc ? 0 : -EIO;
}
