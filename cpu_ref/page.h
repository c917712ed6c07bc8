/*
 * Encodes and decodes single pages on the CPU. Nothing here allocates or locks.
 *
 * A plain page is always a buffer of PAGE_BYTES, zero past `plain_bytes`.
 */
#ifndef CPU_REF_PAGE_H
#define CPU_REF_PAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cpu_ref/encodings.h"

/* Which codecs an encoder may choose from. Zero and raw are always allowed. */
enum codec_set { CODECS_AUTO, CODECS_LZ4 };

/*
 * Which codec won on the previous pages of a file. A contest tries every
 * promising codec on a page and keeps the smallest result. A history starts
 * zeroed, but for `features`.
 */
struct page_history {
	uint64_t features;	/* the store's; a codec that needs others is not
				   tried */
	uint8_t codec, param;	/* the winner of the last contest */
	uint16_t encoded_bytes; /* its size then */
	uint8_t streak;		/* how many contests in a row it won clearly */
	uint8_t trusted_pages;	/* pages left before the next contest */
};

bool page_is_zero(const uint8_t *plain);

/* A cheap guess, from a few bytes, at whether `numeric` could win. */
bool page_may_be_numeric(const uint8_t *plain, size_t plain_bytes);

/*
 * Encodes `info->plain_bytes` of `plain` into `out`, which holds PAGE_BYTES.
 * Sets the codec, param and encoded_bytes of `info`, and leaves its crc alone.
 */
void page_encode(const uint8_t *plain, enum codec_set codecs,
		 struct page_history *history, struct page_info *info,
		 uint8_t *out);

/*
 * As page_encode(), but with one codec that has a page encoder. It still
 * chooses the param, and a page may still come out zero or raw.
 */
void page_encode_as(const uint8_t *plain, enum codec_id codec,
		    struct page_history *history, struct page_info *info,
		    uint8_t *out);

/*
 * Fills all PAGE_BYTES of `plain` and checks its CRC. Safe on any `info` and
 * any bytes: reads only `info->encoded_bytes`, and gives -EIO on damage.
 */
int page_decode(const struct page_info *info, const uint8_t *encoded,
		uint8_t *plain);

#endif
