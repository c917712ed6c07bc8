/*
 * Repeated zero elimination: a page's non-zero words, then a bitmap of where
 * they were, itself shrunk level by level by dropping repeated bytes.
 *
 * The param is log2 of the word size. These functions always see a whole page:
 * a short one is zero-padded. Format: docs/codecs.md, "rze".
 */
#ifndef CPU_REF_RZE_H
#define CPU_REF_RZE_H

#include <stddef.h>
#include <stdint.h>

#include "base/format.h"

enum {
	RZE_PARAMS = 4,
	RZE_BITMAP_BYTES = PAGE_BYTES / 8, /* of the first level, at most */
	RZE_MAX_LEVELS = 4,
	RZE_LAST_BITMAP_BYTES = 4, /* a longer bitmap is reduced again */
};

struct vector_ops;

/*
 * Returns the stream's size, which is 0 for a page of zeros. The stream is
 * written only if that is less than `limit`, which is at most PAGE_BYTES.
 */
size_t rze_encode(const struct vector_ops *ops, const uint8_t *page,
		  uint8_t param, uint8_t *out, size_t limit);

/* Fills PAGE_BYTES. Safe on any param and any stream: -EIO if either is bad. */
int rze_decode(const struct vector_ops *ops, const uint8_t *stream,
	       size_t stream_bytes, uint8_t param, uint8_t *page);

/*
 * The param that gives the smallest stream, the lowest on a tie. Gives up and
 * returns 0 if the non-zero bytes alone reach `limit`.
 */
uint8_t rze_choose(const struct vector_ops *ops, const uint8_t *page,
		   size_t limit);

/* The plain definitions of rze_encode() and rze_decode(). */
size_t rze_ref_encode(const uint8_t *page, uint8_t param, uint8_t *out,
		      size_t limit);
int rze_ref_decode(const uint8_t *stream, size_t stream_bytes, uint8_t param,
		   uint8_t *page);

#endif
