#include "tests/unit/sample_pages.h"

#include <string.h>

#include "base/util.h"
#include "cpu_ref/numeric.h"

/* SplitMix64. */
uint64_t sample_random(uint64_t *seed)
{
	uint64_t x = *seed += 0x9e3779b97f4a7c15u;

	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
	x = (x ^ x >> 27) * 0x94d049bb133111ebu;
	return x ^ x >> 31;
}

size_t sample_below(uint64_t *seed, size_t bound)
{
	return sample_random(seed) % bound;
}

uint8_t sample_numeric_param(uint64_t *seed)
{
	uint8_t param;

	do
		param = (uint8_t)sample_random(seed);
	while (!numeric_param_is_valid(param));
	return param;
}

static void put_number(uint8_t *page, uint8_t param, size_t i, uint64_t number)
{
	size_t width = numeric_width(param);

	for (size_t rank = 0; rank < width; rank++) {
		size_t byte =
			param & NUMERIC_BIG_ENDIAN ? width - 1 - rank : rank;

		page[(numeric_phase(param) + i * width + byte) % PAGE_BYTES] =
			(uint8_t)(number >> 8 * rank);
	}
}

void sample_walk(uint64_t *seed, uint8_t param, unsigned step_bits,
		 uint8_t *page)
{
	uint64_t number = sample_random(seed), span = (uint64_t)1 << step_bits;

	for (size_t i = 0; i < PAGE_BYTES / numeric_width(param); i++) {
		put_number(page, param, i, number);
		number += sample_below(seed, span) - span / 2;
	}
}

void sample_weights(uint64_t *seed, uint8_t param, uint8_t *page)
{
	size_t width = numeric_width(param);

	for (size_t i = 0; i < PAGE_BYTES / width; i++) {
		int64_t sum = 0;
		uint32_t bits;

		for (int term = 0; term < 6; term++)
			sum += (int32_t)sample_random(seed);

		float weight = (float)sum * 0x1p-37f;
		memcpy(&bits, &weight, sizeof(bits));
		put_number(page, param, i, width == 2 ? bits >> 16 : bits);
	}
}

static void fill_noise(uint64_t *seed, uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = (uint8_t)sample_random(seed);
}

static void fill_text(uint64_t *seed, uint8_t *page)
{
	static const char *const words[] = { "page ",	  "pack ",
					     "the ",	  "of ",
					     "extent ",	  "run, ",
					     "commit.\n", "\tif (err)\n" };

	for (size_t at = 0; at < PAGE_BYTES;) {
		const char *word =
			words[sample_below(seed, ARRAY_COUNT(words))];

		while (*word && at < PAGE_BYTES)
			page[at++] = (uint8_t)*word++;
	}
}

static void fill_sparse(uint64_t *seed, uint8_t *page)
{
	size_t width = (size_t)1 << sample_below(seed, 4);
	size_t words = PAGE_BYTES / width;

	memset(page, 0, PAGE_BYTES);
	for (size_t n = 2 * words >> sample_below(seed, 11); n; n--)
		fill_noise(seed, page + sample_below(seed, words) * width,
			   width);
}

static void fill_runs(uint64_t *seed, uint8_t *page)
{
	size_t longest = (size_t)4 << sample_below(seed, 10);

	for (size_t at = 0, size; at < PAGE_BYTES; at += size) {
		size_t style = sample_below(seed, 3);

		size = 1 + sample_below(seed, MIN(longest, PAGE_BYTES - at));
		memset(page + at, style ? (uint8_t)sample_random(seed) : 0,
		       size);
		if (style == 2)
			fill_noise(seed, page + at, size);
	}
}

static void fill_carries(uint64_t *seed, uint8_t *page)
{
	static const uint8_t bytes[] = { 0, 0x55, 0x7f, 0x80, 0xaa, 0xff };

	memset(page, 0, PAGE_BYTES);
	for (int i = 0; i < 100; i++)
		memset(page + sample_below(seed, PAGE_BYTES - 8),
		       bytes[sample_below(seed, ARRAY_COUNT(bytes))],
		       9 - i % 9);
}

void sample_page(uint64_t *seed, enum sample_kind kind, uint8_t *page)
{
	uint8_t param = sample_numeric_param(seed);
	size_t bits = sample_below(seed, 8 * numeric_width(param) - 2);

	if (kind == SAMPLE_NOISE)
		fill_noise(seed, page, PAGE_BYTES);
	else if (kind == SAMPLE_TEXT)
		fill_text(seed, page);
	else if (kind == SAMPLE_SPARSE)
		fill_sparse(seed, page);
	else if (kind == SAMPLE_RUNS)
		fill_runs(seed, page);
	else if (kind == SAMPLE_WALK)
		sample_walk(seed, param, (unsigned)bits, page);
	else if (kind == SAMPLE_WEIGHTS)
		sample_weights(seed, param, page);
	else
		fill_carries(seed, page);
}

size_t sample_any_page(uint64_t *seed, uint8_t *page)
{
	size_t size = PAGE_BYTES;

	sample_page(seed, sample_below(seed, SAMPLE_KINDS), page);
	if (sample_below(seed, 4) == 0)
		size = 1 + sample_below(seed, size >> sample_below(seed, 8));
	memset(page + size, 0, PAGE_BYTES - size);
	return size;
}

void sample_damage(uint64_t *seed, struct page_info *info, uint8_t *stream)
{
	size_t size = info->encoded_bytes;
	/* Often near the end, where the bitmaps are. */
	size_t back = sample_below(seed, 1 + (size >> sample_below(seed, 8)));
	size_t at = MIN(size - back, PAGE_BYTES - 1);

	memset(stream + size, 0, PAGE_BYTES - size);
	switch (sample_below(seed, 7)) {
	case 0:
		info->param = (uint8_t)sample_random(seed);
		break;
	case 1:
		info->param ^= 1 << sample_below(seed, 8);
		break;
	case 2:
		info->encoded_bytes = (uint16_t)at;
		break;
	case 3:
		memmove(stream, stream + size - back, back);
		info->encoded_bytes = (uint16_t)back;
		break;
	case 4:
		info->encoded_bytes = (uint16_t)MIN(size + 1, PAGE_BYTES);
		break;
	case 5:
		memset(stream + size - back, 0xff, back);
		break;
	default:
		stream[at ? at - 1 : 0] ^= 1 << sample_below(seed, 8);
	}
}
