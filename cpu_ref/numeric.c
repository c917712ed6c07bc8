/*
 * Writes and reads the numeric stream with any set of inner loops, and guesses
 * its param.
 */
#include "cpu_ref/numeric.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "cpu_ref/encodings.h"
#include "cpu_ref/rze.h"
#include "cpu_ref/vector.h"
#include "cpu_ref/words.h"

/* Byte `first` of the page becomes byte 0, and those before it go last. */
static void rotate(const uint8_t *page, size_t first, uint8_t *out)
{
	memcpy(out, page + first, PAGE_BYTES - first);
	memcpy(out + PAGE_BYTES - first, page, first);
}

size_t numeric_encode(const struct vector_ops *ops, const uint8_t *page,
		      uint8_t param, uint8_t *out, size_t limit)
{
	_Alignas(32) uint8_t words[PAGE_BYTES], planes[PAGE_BYTES];
	size_t width = numeric_width(param), phase = numeric_phase(param);

	if (phase)
		rotate(page, phase, words);

	uint64_t base = ops->to_planes(phase ? words : page, param, planes);
	word_store(out, width, false, base);
	return width + rze_encode(ops, planes, 0, out + width,
				  limit - MIN(limit, width));
}

int numeric_decode(const struct vector_ops *ops, const uint8_t *stream,
		   size_t stream_bytes, uint8_t param, uint8_t *page)
{
	_Alignas(32) uint8_t words[PAGE_BYTES], planes[PAGE_BYTES];
	size_t width = numeric_width(param), phase = numeric_phase(param);

	if (!numeric_param_is_valid(param) || stream_bytes < width ||
	    stream_bytes > PAGE_BYTES ||
	    rze_decode(ops, stream + width, stream_bytes - width, 0, planes))
		return -EIO;

	ops->from_planes(planes, param, word_load(stream, width, false),
			 phase ? words : page);
	if (phase)
		rotate(words, PAGE_BYTES - phase, page);
	return 0;
}

SPECIALISED uint64_t sample_peak(const uint8_t *first, size_t stride,
				 size_t width)
{
	uint64_t peak = 0;

	for (size_t spot = 0; spot < NUMERIC_SPOTS; spot++, first += stride) {
		for (size_t i = 0; i < NUMERIC_SPOT_WORDS; i++) {
			uint64_t word =
				word_load(first + i * width, width, false);

			peak = MAX(peak, word & word_mask(width) >> 1);
		}
	}
	return peak;
}

/*
 * Eight words give one byte to each plane, so the bits set in any of their
 * residuals count the bytes that rze will keep.
 */
SPECIALISED size_t sample_cost(const uint8_t *first, size_t stride,
			       size_t width, uint8_t flags)
{
	bool from_peak = flags & NUMERIC_FROM_PEAK;
	bool big_endian = flags & NUMERIC_BIG_ENDIAN;
	uint64_t peak = from_peak ? sample_peak(first, stride, width) : 0;
	uint64_t pair_counts, counts = 0;

	for (size_t spot = 0; spot < NUMERIC_SPOTS; spot++, first += stride) {
		uint64_t previous = word_load(first - width, width, big_endian);
		uint64_t bits = 0;

		for (size_t i = 0; i < NUMERIC_SPOT_WORDS; i++) {
			uint64_t word =
				word_load(first + i * width, width, big_endian);

			bits |= from_peak ? peak - word
					  : (word - previous +
					     NUMERIC_NEGABINARY) ^
						    NUMERIC_NEGABINARY;
			previous = word;
		}

		/*
		 * Baseline x86-64 has no popcount instruction. This counts the
		 * set bits of each byte, and the bytes are summed after the
		 * loop.
		 */
		bits &= word_mask(width);
		pair_counts = bits - (bits >> 1 & 0x5555555555555555u);
		bits = (pair_counts & 0x3333333333333333u) +
		       (pair_counts >> 2 & 0x3333333333333333u);
		counts += (bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fu;
	}
	counts = (counts + (counts >> 8)) & 0x00ff00ff00ff00ffu;
	return (counts * 0x0001000100010001u >> 48) * (8 / width);
}

/*
 * Returns the best phase as (cost << 8 | param), so that the least is the best.
 */
SPECIALISED size_t best_phase(const uint8_t *page, size_t stride, uint8_t param)
{
	size_t width = numeric_width(param), best = SIZE_MAX;

	for (size_t phase = 0; phase < width; phase++) {
		size_t cost = sample_cost(page + NUMERIC_FIRST_SPOT + phase,
					  stride, width, param);

		best = MIN(best,
			   cost << 8 | phase << NUMERIC_PHASE_SHIFT | param);
	}
	return best;
}

struct numeric_guess numeric_guess(const uint8_t *page, size_t plain_bytes)
{
	size_t stride = plain_bytes / NUMERIC_SPOT_DIVISOR * 8;
	const size_t scores[] = {
		best_phase(page, stride, 1),
		best_phase(page, stride, 2),
		best_phase(page, stride, 3),
		best_phase(page, stride, 1 | NUMERIC_BIG_ENDIAN),
		best_phase(page, stride, 2 | NUMERIC_BIG_ENDIAN),
		best_phase(page, stride, 3 | NUMERIC_BIG_ENDIAN),
		best_phase(page, stride, 1 | NUMERIC_FROM_PEAK),
		best_phase(page, stride, 2 | NUMERIC_FROM_PEAK),
	};
	size_t best = SIZE_MAX;

	for (size_t i = 0; i < ARRAY_COUNT(scores); i++)
		best = MIN(best, scores[i]);

	return (struct numeric_guess){
		.param = (uint8_t)best,
		.plane_bytes = (best >> 8) * plain_bytes / NUMERIC_SAMPLE_BYTES,
	};
}

int numeric_page_param(const uint8_t *plain, size_t plain_bytes,
		       size_t size_to_beat)
{
	struct numeric_guess guess = numeric_guess(plain, plain_bytes);

	return numeric_could_beat(guess, size_to_beat) ? guess.param : -1;
}

size_t numeric_page_encode(const uint8_t *plain, size_t plain_bytes,
			   uint8_t param, uint8_t *out, size_t limit)
{
	(void)plain_bytes;
	return numeric_encode(vector_best(), plain, param, out, limit);
}

int numeric_page_decode(const uint8_t *encoded, size_t encoded_bytes,
			uint8_t param, uint8_t *plain, size_t plain_bytes)
{
	(void)plain_bytes;
	return numeric_decode(vector_best(), encoded, encoded_bytes, param,
			      plain);
}
