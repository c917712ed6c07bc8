/*
 * Guesses the best filter for a run from the entropy of its byte columns in a
 * small sample. A wrong guess costs time or bytes, and never correctness.
 */
#include "cpu_ref/filter.h"

#include <string.h>

#include "base/util.h"
#include "cpu_ref/vector.h"
#include "cpu_ref/words.h"

enum {
	SAMPLE_BYTES = FILTER_BYTES_MIN,
	SAMPLE_PIECES = 8,
	/*
	 * A layout is judged on this much of each piece, divided by the width.
	 * Two layouts of short words may differ only where a byte carries over.
	 */
	LAYOUT_BYTES = 960,
	/* Costs are counted in this fraction of a bit. */
	BIT = 256,
	/* A filter must promise to save this share of the sample's entropy. */
	GAIN_DIVISOR = 64,
};

struct search {
	uint8_t sample[SAMPLE_BYTES];
	uint32_t best_cost;
	uint8_t best;
};

void filter_take_sample(const uint8_t *plain, size_t size, size_t pieces,
			uint8_t *sample, size_t sample_bytes)
{
	size_t piece_bytes = sample_bytes / pieces, spacing = size / pieces;

	for (size_t i = 0; i < pieces; i++) {
		size_t at = i * spacing + (spacing - piece_bytes) / 2;

		memcpy(sample + i * piece_bytes, plain + at / 8 * 8,
		       piece_bytes);
	}
}

/* Text has almost no bytes below the tab, and numbers nearly always do. */
static bool is_text(const uint8_t *sample)
{
	uint16_t controls = 0, high = 0;

	for (size_t i = 0; i < SAMPLE_BYTES; i++) {
		controls += sample[i] < '\t';
		high += sample[i] >= 0x80;
	}
	return !controls && high < SAMPLE_BYTES / 64 &&
	       memchr(sample, '\n', SAMPLE_BYTES);
}

/*
 * n * log2(n), or 0 for 0. A float's exponent is the logarithm's whole part,
 * and a parabola over its mantissa gives the rest to within 0.01.
 */
SPECIALISED int32_t times_log2(int32_t n)
{
	float number = (float)n;
	int32_t bits;

	memcpy(&bits, &number, sizeof(bits));
	float whole = (float)((bits >> 23) - 127);
	float rest = (float)(bits & 0x7fffff) / 0x800000;
	return (int32_t)(number * BIT *
			 (whole + rest * (1.346f - .346f * rest)));
}

/*
 * What a Huffman code would take for these bytes. A small sample looks more
 * orderly than its source, by up to one bit for each symbol that it has.
 */
static uint32_t entropy(const uint8_t *bytes, size_t size)
{
	/* Two tables, so that equal neighbours do not wait for each other. */
	uint16_t counts[2][256] = { 0 };
	int32_t cost = times_log2((int32_t)size);

	for (size_t i = 0; i < size; i += 2) {
		counts[0][bytes[i]]++;
		counts[1][bytes[i + 1]]++;
	}
	for (size_t symbol = 0; symbol < 256; symbol++) {
		int32_t count = counts[0][symbol] + counts[1][symbol];

		cost += (count ? BIT : 0) - times_log2(count);
	}
	return MAX(cost, 0);
}

static uint32_t cost_of(const struct search *search, uint8_t filter)
{
	size_t column_bytes = SAMPLE_BYTES / filter_width(filter);
	uint8_t columns[SAMPLE_BYTES];
	uint32_t cost = 0;

	filter_apply(vector_best(), search->sample, SAMPLE_BYTES, filter,
		     columns);
	for (size_t at = 0; at < SAMPLE_BYTES; at += column_bytes)
		cost += entropy(columns + at, column_bytes);
	return cost;
}

static void consider(struct search *search, uint8_t filter)
{
	uint32_t cost = cost_of(search, filter);

	if (cost < search->best_cost) {
		search->best_cost = cost;
		search->best = filter;
	}
}

/*
 * The bits that the differences between nearby words need. It is least where
 * the words are read with their true phase and byte order. They are two apart,
 * which suits one channel as well as two. The top bit is left out, since the
 * signs of floats often vary freely.
 */
SPECIALISED unsigned roughness(const uint8_t *words, size_t width,
			       bool big_endian)
{
	unsigned bits = 0, shift = 65 - 8 * width;

	for (size_t piece = 0; piece < SAMPLE_PIECES; piece++) {
		const uint8_t *start =
			words + piece * (SAMPLE_BYTES / SAMPLE_PIECES);

		for (size_t at = 0; at < LAYOUT_BYTES / width; at += width) {
			uint64_t step =
				word_load(start + at + 2 * width, width,
					  big_endian) -
				word_load(start + at, width, big_endian);

			step <<= shift;
			step = (step >> 63 ? -step : step) >> shift;
			bits += 63 - __builtin_clzll(step << 1 | 1);
		}
	}
	return bits;
}

/* The likeliest byte order and phase for words of one width, as a filter. */
SPECIALISED uint8_t find_layout(const uint8_t *sample, uint8_t width_log2)
{
	size_t width = filter_width(width_log2);
	unsigned best = UINT32_MAX;

	for (unsigned phase = 0; phase < width; phase++) {
		unsigned layout = phase << FILTER_PHASE_SHIFT | width_log2;
		unsigned little = roughness(sample + phase, width, false);
		unsigned big = roughness(sample + phase, width, true);

		best = MIN(best, little << 8 | layout);
		best = MIN(best, big << 8 | layout | FILTER_BIG_ENDIAN);
	}
	return (uint8_t)best;
}

static void consider_layout(struct search *search, uint8_t layout)
{
	consider(search, layout | FILTER_KEEP);
	consider(search, layout | FILTER_DIFFERENCE);
	consider(search, layout | FILTER_ROTATE);
	consider(search, layout | FILTER_DIFFERENCE_2);
}

uint8_t filter_guess(const uint8_t *plain, size_t size)
{
	struct search search;

	if (size < SAMPLE_BYTES)
		return FILTER_NONE;
	filter_take_sample(plain, size, SAMPLE_PIECES, search.sample,
			   SAMPLE_BYTES);
	if (is_text(search.sample))
		return FILTER_NONE;

	uint32_t plain_cost = entropy(search.sample, SAMPLE_BYTES);
	search.best = FILTER_NONE;
	search.best_cost = plain_cost - plain_cost / GAIN_DIVISOR;

	/*
	 * Numbers of any width and layout gain from one of these three, if only
	 * because one column of eight has their most significant bytes. So
	 * compressed data is turned away early.
	 */
	uint8_t pairs = find_layout(search.sample, 1);
	consider(&search, FILTER_DIFFERENCE);
	consider(&search, pairs | FILTER_DIFFERENCE);
	consider(&search, FILTER_WIDTH_LOG2 | FILTER_KEEP);
	if (search.best == FILTER_NONE)
		return FILTER_NONE;

	consider(&search, FILTER_DIFFERENCE_2);
	consider(&search, pairs | FILTER_KEEP);
	consider(&search, pairs | FILTER_ROTATE);
	consider(&search, pairs | FILTER_DIFFERENCE_2);
	consider_layout(&search, find_layout(search.sample, 2));
	consider_layout(&search, find_layout(search.sample, 3));
	return search.best;
}
