/*
 * numeric one bit at a time. Every other path must give these bytes.
 *
 * Arithmetic is done in 64 bits for every width: carries only travel upwards,
 * and bits above the width are never stored.
 */
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "cpu_ref/numeric.h"
#include "cpu_ref/rze.h"

/* Where byte `rank` of a word is, 0 being the least significant. */
static size_t byte_place(uint8_t param, size_t word, size_t rank)
{
	size_t width = numeric_width(param);

	if (param & NUMERIC_BIG_ENDIAN)
		rank = width - 1 - rank;
	return (numeric_phase(param) + word * width + rank) % PAGE_BYTES;
}

/* Where bit `rank` of a residual is among the bits of all the planes. */
static size_t bit_place(size_t width, size_t word, size_t rank)
{
	return (8 * width - 1 - rank) * (PAGE_BYTES / width) + word;
}

static uint64_t get_word(const uint8_t *page, uint8_t param, size_t word)
{
	uint64_t value = 0;

	for (size_t rank = 0; rank < numeric_width(param); rank++)
		value |= (uint64_t)page[byte_place(param, word, rank)]
			 << 8 * rank;
	return value;
}

static uint64_t choose_base(const uint8_t *page, uint8_t param)
{
	size_t width = numeric_width(param);
	uint64_t magnitude = ((uint64_t)1 << (8 * width - 1)) - 1, peak = 0;

	if (!(param & NUMERIC_FROM_PEAK))
		return get_word(page, param, 0);
	for (size_t i = 0; i < PAGE_BYTES / width; i++)
		peak = MAX(peak, get_word(page, param, i) & magnitude);
	return peak;
}

size_t numeric_ref_encode(const uint8_t *page, uint8_t param, uint8_t *out,
			  size_t limit)
{
	uint8_t planes[PAGE_BYTES] = { 0 };
	size_t width = numeric_width(param);
	uint64_t base = choose_base(page, param), previous = base;

	for (size_t i = 0; i < PAGE_BYTES / width; i++) {
		uint64_t word = get_word(page, param, i);
		uint64_t residual = (word - previous + NUMERIC_NEGABINARY) ^
				    NUMERIC_NEGABINARY;

		if (param & NUMERIC_FROM_PEAK)
			residual = base - word;
		previous = word;
		for (size_t rank = 0; rank < 8 * width; rank++) {
			size_t place = bit_place(width, i, rank);

			planes[place / 8] |= (residual >> rank & 1)
					     << place % 8;
		}
	}

	for (size_t rank = 0; rank < width; rank++)
		out[rank] = (uint8_t)(base >> 8 * rank);
	return width + rze_ref_encode(planes, 0, out + width,
				      limit - MIN(limit, width));
}

static uint64_t get_residual(const uint8_t *planes, size_t width, size_t word)
{
	uint64_t residual = 0;

	for (size_t rank = 0; rank < 8 * width; rank++) {
		size_t place = bit_place(width, word, rank);

		residual |= (uint64_t)(planes[place / 8] >> place % 8 & 1)
			    << rank;
	}
	return residual;
}

int numeric_ref_decode(const uint8_t *stream, size_t stream_bytes,
		       uint8_t param, uint8_t *page)
{
	uint8_t planes[PAGE_BYTES];
	size_t width = numeric_width(param);
	uint64_t base = 0;

	if (!numeric_param_is_valid(param) || stream_bytes < width ||
	    stream_bytes > PAGE_BYTES ||
	    rze_ref_decode(stream + width, stream_bytes - width, 0, planes))
		return -EIO;
	for (size_t rank = 0; rank < width; rank++)
		base |= (uint64_t)stream[rank] << 8 * rank;

	uint64_t word = base;
	for (size_t i = 0; i < PAGE_BYTES / width; i++) {
		uint64_t residual = get_residual(planes, width, i);

		if (param & NUMERIC_FROM_PEAK)
			word = base - residual;
		else
			word += (residual ^ NUMERIC_NEGABINARY) -
				NUMERIC_NEGABINARY;
		for (size_t rank = 0; rank < width; rank++)
			page[byte_place(param, i, rank)] =
				(uint8_t)(word >> 8 * rank);
	}
	return 0;
}
