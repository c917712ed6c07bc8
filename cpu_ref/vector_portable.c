/* The inner loops for any processor, 64 bits at a time where possible. */
#include "base/util.h"
#include "cpu_ref/columns.h"
#include "cpu_ref/numeric.h"
#include "cpu_ref/vector.h"
#include "cpu_ref/words.h"

#define LOW_7_BITS 0x7f7f7f7f7f7f7f7fu

/* Words are transposed 64 at a time, which gives 8 bytes to each plane. */
enum { BLOCK_WORDS = 64 };

static uint8_t nonzero_bytes(uint64_t x)
{
	uint64_t tops = (((x & LOW_7_BITS) + LOW_7_BITS) | x) & ~LOW_7_BITS;

	/* The product gathers the eight top bits in its highest byte. */
	return (uint8_t)(tops * 0x0002040810204081u >> 56);
}

static void mark_nonzero(const uint8_t *page, uint8_t *bitmap)
{
	for (size_t i = 0; i < PAGE_BYTES; i += 8)
		bitmap[i / 8] = nonzero_bytes(word_load(page + i, 8, false));
}

static void mark_changes(const uint8_t *bytes, size_t size, uint8_t *bitmap)
{
	for (size_t i = 0; i < size; i += 8)
		bitmap[i / 8] =
			nonzero_bytes(word_load(bytes + i, 8, false) ^
				      word_load(bytes + i - 1, 8, false));
}

static size_t count(const uint8_t *bitmap, size_t bitmap_bytes)
{
	size_t bits = 0;

	for (size_t i = 0; i < bitmap_bytes; i += 8)
		bits += __builtin_popcountll(word_load(bitmap + i, 8, false));
	return bits;
}

static void pack(const uint8_t *bytes, size_t size, const uint8_t *bitmap,
		 uint8_t *kept)
{
	for (size_t i = 0; i < size; i += 8) {
		unsigned marks = bitmap[i / 8];

		if (marks == 0xff) {
			memcpy(kept, bytes + i, 8);
			kept += 8;
		} else if (marks) {
			for (size_t j = 0; j < 8; j++) {
				*kept = bytes[i + j];
				kept += marks >> j & 1;
			}
		}
	}
}

static void unpack(const uint8_t *kept, const uint8_t *bitmap, uint8_t *page)
{
	memset(page, 0, PAGE_BYTES);
	for (size_t i = 0; i < PAGE_BYTES; i += 8) {
		unsigned marks = bitmap[i / 8];

		if (marks == 0xff) {
			memcpy(page + i, kept, 8);
			kept += 8;
		} else if (marks) {
			for (size_t j = 0; j < 8; j++) {
				page[i + j] = *kept & -(marks >> j & 1);
				kept += marks >> j & 1;
			}
		}
	}
}

static void repeat(const uint8_t *kept, const uint8_t *bitmap, uint8_t *bytes,
		   size_t size)
{
	for (size_t i = 0; i < size; i += 8) {
		unsigned marks = bitmap[i / 8];

		for (size_t j = 0; j < 8; j++) {
			kept += marks >> j & 1;
			bytes[i + j] = kept[-1];
		}
	}
}

/*
 * `rows` holds 64 / bits square matrices side by side. Transposes each, by
 * swapping ever smaller blocks across the diagonal.
 */
SPECIALISED void transpose(uint64_t *rows, size_t bits)
{
#pragma GCC unroll 6
	for (size_t step = 1; step < bits; step *= 2) {
		uint64_t low = UINT64_MAX / (((uint64_t)1 << step) + 1);

		for (size_t top = 0; top < bits; top += 2 * step) {
			for (size_t i = top; i < top + step; i++) {
				uint64_t swap =
					(rows[i] >> step ^ rows[i + step]) &
					low;

				rows[i] ^= swap << step;
				rows[i + step] ^= swap;
			}
		}
	}
}

SPECIALISED size_t plane_offset(size_t width, size_t rank, size_t first_word)
{
	return ((8 * width - 1 - rank) * (PAGE_BYTES / width) + first_word) / 8;
}

SPECIALISED uint64_t find_base(const uint8_t *words, size_t width,
			       uint8_t param)
{
	bool big_endian = param & NUMERIC_BIG_ENDIAN;
	uint64_t peak = 0;

	if (!(param & NUMERIC_FROM_PEAK))
		return word_load(words, width, big_endian);
	for (size_t i = 0; i < PAGE_BYTES; i += width)
		peak = MAX(peak, word_load(words + i, width, big_endian) &
					 word_mask(width) >> 1);
	return peak;
}

SPECIALISED uint64_t words_to_planes(const uint8_t *words, size_t width,
				     uint8_t param, uint8_t *planes)
{
	uint64_t base = find_base(words, width, param), previous = base;
	size_t bits = 8 * width;

	for (size_t at = 0; at < PAGE_BYTES / width; at += BLOCK_WORDS) {
		uint64_t rows[BLOCK_WORDS];

		memset(rows, 0, bits * sizeof(*rows));
		for (size_t i = 0; i < BLOCK_WORDS; i++, words += width) {
			uint64_t word = word_load(words, width,
						  param & NUMERIC_BIG_ENDIAN);
			uint64_t residual =
				(word - previous + NUMERIC_NEGABINARY) ^
				NUMERIC_NEGABINARY;

			if (param & NUMERIC_FROM_PEAK)
				residual = base - word;
			previous = word;
			rows[i % bits] |= (residual & word_mask(width))
					  << (i - i % bits);
		}
		transpose(rows, bits);
		for (size_t rank = 0; rank < bits; rank++)
			word_store(planes + plane_offset(width, rank, at), 8,
				   false, rows[rank]);
	}
	return base;
}

SPECIALISED void planes_to_words(const uint8_t *planes, size_t width,
				 uint8_t param, uint64_t base, uint8_t *words)
{
	uint64_t word = base;
	size_t bits = 8 * width;

	for (size_t at = 0; at < PAGE_BYTES / width; at += BLOCK_WORDS) {
		uint64_t rows[BLOCK_WORDS];

		for (size_t rank = 0; rank < bits; rank++)
			rows[rank] = word_load(
				planes + plane_offset(width, rank, at), 8,
				false);
		transpose(rows, bits);
		for (size_t i = 0; i < BLOCK_WORDS; i++, words += width) {
			uint64_t residual = rows[i % bits] >> (i - i % bits);

			if (param & NUMERIC_FROM_PEAK)
				word = base - residual;
			else
				word += (residual ^ NUMERIC_NEGABINARY) -
					NUMERIC_NEGABINARY;
			word_store(words, width, param & NUMERIC_BIG_ENDIAN,
				   word);
		}
	}
}

static uint64_t to_planes(const uint8_t *words, uint8_t param, uint8_t *planes)
{
	switch (numeric_width(param)) {
	case 2:
		return words_to_planes(words, 2, param, planes);
	case 4:
		return words_to_planes(words, 4, param, planes);
	default:
		return words_to_planes(words, 8, param, planes);
	}
}

static void from_planes(const uint8_t *planes, uint8_t param, uint64_t base,
			uint8_t *words)
{
	switch (numeric_width(param)) {
	case 2:
		planes_to_words(planes, 2, param, base, words);
		break;
	case 4:
		planes_to_words(planes, 4, param, base, words);
		break;
	default:
		planes_to_words(planes, 8, param, base, words);
	}
}

const struct vector_ops vector_portable = {
	.mark_nonzero = mark_nonzero,
	.mark_changes = mark_changes,
	.count = count,
	.pack = pack,
	.unpack = unpack,
	.repeat = repeat,
	.to_planes = to_planes,
	.from_planes = from_planes,
	.to_columns = portable_to_columns,
	.from_columns = portable_from_columns,
};
