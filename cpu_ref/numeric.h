/*
 * Numeric pages: each word becomes a small residual, the residuals are cut into
 * bit planes, and rze drops the planes' zero bytes.
 *
 * These functions always see a whole page: a short one is zero-padded.
 * Format: docs/codecs.md, "numeric".
 */
#ifndef CPU_REF_NUMERIC_H
#define CPU_REF_NUMERIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/format.h"

/* The fields of the param. */
enum {
	NUMERIC_WIDTH_LOG2 = 0x03, /* 1 to 3: words of 2, 4 or 8 bytes */
	NUMERIC_BIG_ENDIAN = 0x04,
	NUMERIC_PHASE = 0x38, /* where the first word starts */
	NUMERIC_PHASE_SHIFT = 3,
	NUMERIC_FROM_PEAK = 0x40, /* for weights; words of 2 or 4 bytes */
	NUMERIC_RESERVED = 0x80,
};

/* What numeric_guess() looks at: eight words at each of eight spots. */
enum {
	NUMERIC_SPOTS = 8,
	NUMERIC_SPOT_WORDS = 8,
	NUMERIC_FIRST_SPOT = 8,
	NUMERIC_SPOT_DIVISOR = 65, /* spots are plain_bytes / 65 * 8 apart */
	/* Costs are scaled as if every word had 8 bytes. */
	NUMERIC_SAMPLE_BYTES = NUMERIC_SPOTS * NUMERIC_SPOT_WORDS * 8,
	NUMERIC_DOUBT_SHIFT = 3, /* an estimate may be an eighth too high */
};

/* Adding this and then XORing with it turns a number into base -2. */
#define NUMERIC_NEGABINARY 0xaaaaaaaaaaaaaaaau

static inline size_t numeric_width(uint8_t param)
{
	return (size_t)1 << (param & NUMERIC_WIDTH_LOG2);
}

static inline size_t numeric_phase(uint8_t param)
{
	return (param & NUMERIC_PHASE) >> NUMERIC_PHASE_SHIFT;
}

static inline bool numeric_param_is_valid(uint8_t param)
{
	size_t width = numeric_width(param);

	return !(param & NUMERIC_RESERVED) && width > 1 &&
	       numeric_phase(param) < width &&
	       !(param & NUMERIC_FROM_PEAK && width == 8);
}

struct vector_ops;

/*
 * Returns the stream's size. The stream is whole only if that is less than
 * `limit`, which is at most PAGE_BYTES. `out` holds PAGE_BYTES, and `param`
 * must be valid.
 */
size_t numeric_encode(const struct vector_ops *ops, const uint8_t *page,
		      uint8_t param, uint8_t *out, size_t limit);

/* Fills PAGE_BYTES. Safe on any param and any stream: -EIO if either is bad. */
int numeric_decode(const struct vector_ops *ops, const uint8_t *stream,
		   size_t stream_bytes, uint8_t param, uint8_t *page);

struct numeric_guess {
	uint8_t param;
	size_t plane_bytes; /* an estimate of the non-zero ones */
};

/*
 * The param whose planes have the fewest non-zero bytes on a sample, the lowest
 * on a tie. The warp encoder makes the same guess.
 */
struct numeric_guess numeric_guess(const uint8_t *page, size_t plain_bytes);

static inline bool numeric_could_beat(struct numeric_guess guess, size_t size)
{
	return guess.plane_bytes < size + (size >> NUMERIC_DOUBT_SHIFT);
}

/* The plain definitions of numeric_encode() and numeric_decode(). */
size_t numeric_ref_encode(const uint8_t *page, uint8_t param, uint8_t *out,
			  size_t limit);
int numeric_ref_decode(const uint8_t *stream, size_t stream_bytes,
		       uint8_t param, uint8_t *page);

#endif
