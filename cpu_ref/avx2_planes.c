/* The bit planes of `numeric` with AVX2: from words to planes, and back. */
#include "base/util.h"
#include "cpu_ref/avx2_words.h"
#include "cpu_ref/numeric.h"

#ifdef __x86_64__

AVX2 SPECIALISED uint64_t find_peak(const uint8_t *words, size_t width,
				    __m256i order)
{
	__m256i magnitude = broadcast(word_mask(width) >> 1, width);
	__m256i peaks = _mm256_setzero_si256();
	uint8_t lanes[32];
	uint64_t peak = 0;

	for (size_t i = 0; i < PAGE_BYTES; i += 32) {
		__m256i x = _mm256_shuffle_epi8(load_32(words + i), order) &
			    magnitude;

		peaks = width == 2 ? _mm256_max_epu16(peaks, x)
				   : _mm256_max_epu32(peaks, x);
	}
	store_32(lanes, peaks);
	for (size_t i = 0; i < sizeof(lanes); i += width)
		peak = MAX(peak, word_load(lanes + i, width, false));
	return peak;
}

AVX2 SPECIALISED __m256i difference(__m256i x, __m256i previous, size_t width)
{
	const __m256i negabinary = broadcast(NUMERIC_NEGABINARY, 8);

	return add(subtract(x, previous, width), negabinary, width) ^
	       negabinary;
}

/* Returns the base. */
AVX2 SPECIALISED uint64_t make_residuals(const uint8_t *words, size_t width,
					 uint8_t param, uint8_t *residuals)
{
	__m256i order = byte_order(width, param & NUMERIC_BIG_ENDIAN);
	uint8_t head[8 + 32];

	if (param & NUMERIC_FROM_PEAK) {
		uint64_t peak = find_peak(words, width, order);

		for (size_t i = 0; i < PAGE_BYTES; i += 32)
			store_32(residuals + i,
				 subtract(broadcast(peak, width),
					  _mm256_shuffle_epi8(
						  load_32(words + i), order),
					  width));
		return peak;
	}

	/* The first word is its own predecessor. */
	memcpy(head, words, width);
	memcpy(head + width, words, 32);
	for (size_t i = 0; i < PAGE_BYTES; i += 32) {
		__m256i x = load_32(words + i);
		__m256i previous = load_32(i ? words + i - width : head);

		store_32(residuals + i,
			 difference(_mm256_shuffle_epi8(x, order),
				    _mm256_shuffle_epi8(previous, order),
				    width));
	}
	return word_load(words, width, param & NUMERIC_BIG_ENDIAN);
}

/* Each round gives 32 words' bits to every plane, top bit first. */
AVX2 SPECIALISED void cut_planes(const uint8_t *residuals, size_t width,
				 uint8_t *planes)
{
	size_t plane_bytes = PAGE_BYTES / width / 8;

	for (size_t at = 0; at < plane_bytes; at += 4) {
		uint8_t *out = planes + at;
		__m256i v[8];

		for (size_t i = 0; i < width; i++)
			v[i] = load_halves(residuals + 8 * at * width + 16 * i,
					   16 * width);
		deinterleave(v, width);
#pragma GCC unroll 8
		for (size_t i = 0; i < width; i++) {
			__m256i bytes = v[width - 1 - i];

			for (int bit = 0; bit < 8; bit++, out += plane_bytes) {
				word_store(out, 4, false,
					   _mm256_movemask_epi8(bytes));
				bytes = _mm256_add_epi8(bytes, bytes);
			}
		}
	}
}

AVX2 SPECIALISED uint64_t words_to_planes(const uint8_t *words, size_t width,
					  uint8_t param, uint8_t *planes)
{
	_Alignas(32) uint8_t residuals[PAGE_BYTES];
	uint64_t base = make_residuals(words, width, param, residuals);

	cut_planes(residuals, width, planes);
	return base;
}

AVX2 uint64_t avx2_to_planes(const uint8_t *words, uint8_t param,
			     uint8_t *planes)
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

/* One of the three steps that transpose 8 x 8 bits across eight registers. */
AVX2 SPECIALISED void swap_bits(__m256i *v, int step, uint8_t low_bits)
{
	const __m256i low = _mm256_set1_epi8((char)low_bits);

	for (int i = 0; i < 8; i++) {
		if (i & step)
			continue;

		__m256i swap =
			(_mm256_srli_epi64(v[i], step) ^ v[i + step]) & low;
		v[i] ^= _mm256_slli_epi64(swap, step);
		v[i + step] ^= swap;
	}
}

/* Eight planes, 32 bytes of each, become one byte of each of 256 words. */
AVX2 SPECIALISED void join_bits(const uint8_t *planes, size_t plane_bytes,
				__m256i *bytes)
{
	__m256i v[8];

	for (size_t bit = 0; bit < 8; bit++)
		v[bit] = load_32(planes + (7 - bit) * plane_bytes);
	swap_bits(v, 1, 0x55);
	swap_bits(v, 2, 0x33);
	swap_bits(v, 4, 0x0f);
	interleave(v, 8);
	for (size_t i = 0; i < 8; i++)
		bytes[i] = v[i];
}

AVX2 SPECIALISED void join_planes(const uint8_t *planes, size_t width,
				  uint8_t *residuals)
{
	size_t plane_bytes = PAGE_BYTES / width / 8;

	for (size_t at = 0; at < plane_bytes; at += 32) {
		uint8_t *low = residuals + 8 * at * width;
		__m256i bytes[8][8], v[8];

		for (size_t i = 0; i < width; i++)
			join_bits(planes + 8 * i * plane_bytes + at,
				  plane_bytes, bytes[width - 1 - i]);
		for (size_t part = 0; part < 8; part++) {
			for (size_t i = 0; i < width; i++)
				v[i] = bytes[i][part];
			interleave(v, width);
			for (size_t i = 0; i < width; i++, low += 16)
				_mm256_storeu2_m128i(
					(__m128i *)(low + 128 * width),
					(__m128i *)low, v[i]);
		}
	}
}

AVX2 SPECIALISED void planes_to_words(const uint8_t *planes, size_t width,
				      uint8_t param, uint64_t base,
				      uint8_t *words)
{
	const __m256i negabinary = broadcast(NUMERIC_NEGABINARY, 8);
	__m256i order = byte_order(width, param & NUMERIC_BIG_ENDIAN);
	__m256i carry = broadcast(base, width);
	_Alignas(32) uint8_t residuals[PAGE_BYTES];

	join_planes(planes, width, residuals);
	for (size_t i = 0; i < PAGE_BYTES; i += 32) {
		__m256i x = load_32(residuals + i);

		if (param & NUMERIC_FROM_PEAK)
			x = subtract(carry, x, width);
		else
			x = prefix_sum(
				subtract(x ^ negabinary, negabinary, width),
				&carry, width, width);
		store_32(words + i, _mm256_shuffle_epi8(x, order));
	}
}

AVX2 void avx2_from_planes(const uint8_t *planes, uint8_t param, uint64_t base,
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

#endif
