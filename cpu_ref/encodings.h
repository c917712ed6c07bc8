/* What the table in page.c needs of a codec, and the codecs with no header. */
#ifndef CPU_REF_ENCODINGS_H
#define CPU_REF_ENCODINGS_H

#include <stddef.h>
#include <stdint.h>

/*
 * Sets the first `plain_bytes` (1 to PAGE_BYTES) of `plain`, and may write the
 * rest. Reads only `encoded_bytes`, at most PAGE_BYTES. -EIO on a bad stream.
 */
typedef int codec_decode_fn(const uint8_t *encoded, size_t encoded_bytes,
			    uint8_t param, uint8_t *plain, size_t plain_bytes);

codec_decode_fn zero_decode, raw_decode, lz4_decode;

/*
 * Returns the stream's size if that is less than `limit`, else `limit`, which
 * is 1 to PAGE_BYTES. `out` holds PAGE_BYTES, and is overwritten either way.
 */
size_t lz4_encode(const uint8_t *plain, size_t plain_bytes, uint8_t *out,
		  size_t limit);

#endif
