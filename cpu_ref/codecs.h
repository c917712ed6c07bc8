/*
 * What each page codec provides. page.c holds the table of them.
 *
 * A plain page is a buffer of PAGE_BYTES, zero past `plain_bytes`.
 */
#ifndef CPU_REF_CODECS_H
#define CPU_REF_CODECS_H

#include <stddef.h>
#include <stdint.h>

/*
 * Returns the encoded size, or 0 if that is not less than `limit`, which is at
 * most `plain_bytes`. May write all PAGE_BYTES of `out` either way.
 */
typedef size_t codec_encode_fn(const uint8_t *plain, size_t plain_bytes,
			       uint8_t param, uint8_t *out, size_t limit);

/*
 * Sets the first `plain_bytes` (1 to PAGE_BYTES) of `plain`, and may write the
 * rest. Reads only `encoded_bytes`, at most PAGE_BYTES. -EIO on a bad stream.
 */
typedef int codec_decode_fn(const uint8_t *encoded, size_t encoded_bytes,
			    uint8_t param, uint8_t *plain, size_t plain_bytes);

codec_encode_fn lz4_encode;
codec_decode_fn zero_decode, raw_decode, lz4_decode;

#endif
