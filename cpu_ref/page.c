#include "cpu_ref/page.h"

#include <errno.h>
#include <string.h>

#include "base/crc.h"
#include "cpu_ref/codecs.h"

static const struct codec {
	const char *name;
	codec_decode_fn *decode;
} table[CODEC_COUNT] = {
	[CODEC_ZERO] = { "zero", zero_decode },
	[CODEC_RAW] = { "raw", raw_decode },
	[CODEC_LZ4] = { "lz4", lz4_decode },
	[CODEC_RZE] = { "rze", NULL },
	[CODEC_NUMERIC] = { "numeric", NULL },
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

void page_encode_as(const uint8_t *plain, enum codec_id codec,
		    struct page_history *history, struct page_info *info,
		    uint8_t *out)
{
	size_t size = 0;

	(void)history;
	info->param = 0;
	if (page_is_zero(plain)) {
		info->codec = CODEC_ZERO;
		info->encoded_bytes = 0;
		return;
	}
	if (codec == CODEC_LZ4)
		size = lz4_encode(plain, info->plain_bytes, 0, out,
				  info->plain_bytes);
	info->codec = size ? codec : CODEC_RAW;
	info->encoded_bytes = size ? (uint16_t)size : info->plain_bytes;
	if (!size)
		memcpy(out, plain, info->plain_bytes);
}

void page_encode(const uint8_t *plain, enum codec_set codecs,
		 struct page_history *history, struct page_info *info,
		 uint8_t *out)
{
	(void)codecs;
	page_encode_as(plain, CODEC_LZ4, history, info, out);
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
