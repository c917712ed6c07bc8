#include "cpu_ref/page.h"

#include <errno.h>
#include <string.h>

#include "base/crc.h"

bool page_is_zero(const uint8_t *plain)
{
	static const uint8_t zeros[PAGE_BYTES];

	return memcmp(plain, zeros, PAGE_BYTES) == 0;
}

int page_decode(const struct page_info *info, const uint8_t *encoded,
		uint8_t *plain)
{
	const struct encoding *encoding = encoding_find(RUN_PAGED, info->codec);
	size_t plain_bytes = info->plain_bytes;

	if (!encoding || plain_bytes == 0 || plain_bytes > PAGE_BYTES ||
	    info->encoded_bytes > plain_bytes)
		return -EIO;

	int err = encoding->decode_page(encoded, info->encoded_bytes,
					info->param, plain, plain_bytes);
	if (err)
		return err;
	memset(plain + plain_bytes, 0, PAGE_BYTES - plain_bytes);
	return crc32c(0, plain, PAGE_BYTES) == info->crc ? 0 : -EIO;
}
