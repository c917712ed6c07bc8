/*
 * The constants of the on-disk format. docs/format.md describes the bytes.
 * A value here can gain neighbours, but never changes its meaning.
 */
#ifndef BASE_FORMAT_H
#define BASE_FORMAT_H

#include <stdint.h>

enum {
	FORMAT_VERSION = 1,
	UUID_BYTES = 16,
	PAGE_BYTES = 4096,
	RUN_PAGES = 32,
	RUN_BYTES = RUN_PAGES * PAGE_BYTES,
	PACK_BYTES = 16 << 20,
};

enum codec_id {
	CODEC_ZERO = 0, /* a hole: no bytes */
	CODEC_RAW = 1,
	CODEC_LZ4 = 2,
	CODEC_RZE = 3,
	CODEC_NUMERIC = 4,
	CODEC_ZSTD = 5, /* part of a solid run; cannot be decoded alone */
	CODEC_COUNT
};

/* One encoded page. */
struct page_info {
	uint32_t crc; /* CRC32C of the plain page, zero-padded to PAGE_BYTES */
	uint16_t plain_bytes;	/* 1 to PAGE_BYTES */
	uint16_t encoded_bytes; /* at most plain_bytes; 0 for CODEC_ZERO */
	uint8_t codec;		/* enum codec_id */
	uint8_t param;		/* the codec's own */
};

#endif
