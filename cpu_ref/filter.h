/*
 * The filter for arrays of numbers, which stands in front of zstd. It turns
 * each word into a residual, and gathers the residuals' bytes into columns:
 * first every least significant byte, then every next one, and so on.
 *
 * A filter is described by one byte, and its output is as large as its input.
 * Nothing here allocates or locks. Format: docs/codecs.md, "Filtered runs".
 */
#ifndef CPU_REF_FILTER_H
#define CPU_REF_FILTER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The fields of the byte. */
enum {
	FILTER_WIDTH_LOG2 = 0x03, /* words of 1, 2, 4 or 8 bytes */
	FILTER_BIG_ENDIAN = 0x04,
	FILTER_PHASE = 0x38, /* the byte at which the first word starts */
	FILTER_PHASE_SHIFT = 3,
	FILTER_TRANSFORM = 0xc0,
};

enum filter_transform {
	FILTER_KEEP = 0x00,
	FILTER_DIFFERENCE = 0x40,   /* from the word before, zigzag coded */
	FILTER_ROTATE = 0x80,	    /* moves the sign from above the exponent */
	FILTER_DIFFERENCE_2 = 0xc0, /* from two words before, as for stereo */
};

enum {
	FILTER_NONE = 0, /* keeps words of one byte, and so changes nothing */
	/* A run that is shorter than this is never given a filter. */
	FILTER_BYTES_MIN = 4096,
};

static inline size_t filter_width(uint8_t filter)
{
	return (size_t)1 << (filter & FILTER_WIDTH_LOG2);
}

static inline size_t filter_phase(uint8_t filter)
{
	return (filter & FILTER_PHASE) >> FILTER_PHASE_SHIFT;
}

static inline bool filter_is_valid(uint8_t filter)
{
	size_t width = filter_width(filter);

	return filter_phase(filter) < width &&
	       !(width == 1 && filter & FILTER_BIG_ENDIAN);
}

/* How many whole words `size` bytes have. That is the length of a column. */
static inline size_t filter_words(uint8_t filter, size_t size)
{
	size_t phase = filter_phase(filter);

	return size > phase ? (size - phase) / filter_width(filter) : 0;
}

struct vector_ops;

/* `filter` must be valid, and the two buffers of `size` must not overlap. */
void filter_apply(const struct vector_ops *ops, const uint8_t *plain,
		  size_t size, uint8_t filter, uint8_t *out);
void filter_undo(const struct vector_ops *ops, const uint8_t *filtered,
		 size_t size, uint8_t filter, uint8_t *plain);

/* The plain definition of filter_apply(), for tests and the kernels. */
void filter_ref_apply(const uint8_t *plain, size_t size, uint8_t filter,
		      uint8_t *out);

/*
 * The filter that leaves the least entropy in a sample of `plain`. It is
 * FILTER_NONE for text and for noise. It knows nothing of repeats, so zstd may
 * still do better without it.
 */
uint8_t filter_guess(const uint8_t *plain, size_t size);

/*
 * Fills `sample` with evenly spread pieces of `plain`, which must be at least
 * as large. The pieces start at multiples of 8, so the sample has the phase of
 * the whole if their size is such a multiple too.
 */
void filter_take_sample(const uint8_t *plain, size_t size, size_t pieces,
			uint8_t *sample, size_t sample_bytes);

#endif
