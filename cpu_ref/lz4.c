/* LZ4 pages through liblz4. */
#include <errno.h>
#include <lz4.h>

#include "base/format.h"
#include "cpu_ref/encodings.h"

size_t lz4_page_encode(const uint8_t *plain, size_t plain_bytes, uint8_t param,
		       uint8_t *out, size_t limit)
{
	(void)param;

	int size = LZ4_compress_default((const char *)plain, (char *)out,
					(int)plain_bytes, (int)limit - 1);

	return size > 0 ? (size_t)size : limit;
}

int lz4_page_decode(const uint8_t *encoded, size_t encoded_bytes, uint8_t param,
		    uint8_t *plain, size_t plain_bytes)
{
	if (param)
		return -EIO;

	int size = LZ4_decompress_safe((const char *)encoded, (char *)plain,
				       (int)encoded_bytes, PAGE_BYTES);
	return size == (int)plain_bytes ? 0 : -EIO;
}
