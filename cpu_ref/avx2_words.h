/*
 * Arithmetic and shuffles on AVX2 registers of words. `width` is the size of a
 * word in bytes, and must be a constant. Most shuffles stay inside a 16-byte
 * half of a register, so the two halves work on different words.
 */
#ifndef CPU_REF_AVX2_WORDS_H
#define CPU_REF_AVX2_WORDS_H
#ifdef __x86_64__

#include "cpu_ref/avx2.h"

AVX2 SPECIALISED __m256i add(__m256i a, __m256i b, size_t width)
{
	switch (width) {
	case 1:
		return _mm256_add_epi8(a, b);
	case 2:
		return _mm256_add_epi16(a, b);
	case 4:
		return _mm256_add_epi32(a, b);
	default:
		return _mm256_add_epi64(a, b);
	}
}

AVX2 SPECIALISED __m256i subtract(__m256i a, __m256i b, size_t width)
{
	switch (width) {
	case 1:
		return _mm256_sub_epi8(a, b);
	case 2:
		return _mm256_sub_epi16(a, b);
	case 4:
		return _mm256_sub_epi32(a, b);
	default:
		return _mm256_sub_epi64(a, b);
	}
}

AVX2 SPECIALISED __m256i broadcast(uint64_t word, size_t width)
{
	uint64_t copies = word * (UINT64_MAX / word_mask(width));

	return _mm256_set1_epi64x((long long)copies);
}

AVX2 SPECIALISED __m256i byte_indices(void)
{
	return _mm256_broadcastsi128_si256(_mm_setr_epi8(
		0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
}

/* The shuffle between the words' byte order and the processor's. */
AVX2 SPECIALISED __m256i byte_order(size_t width, bool big_endian)
{
	size_t flip = big_endian ? width - 1 : 0;

	return byte_indices() ^ _mm256_set1_epi8((char)flip);
}

AVX2 SPECIALISED __m256i load_halves(const uint8_t *low, size_t apart)
{
	return _mm256_loadu2_m128i((const __m128i *)(low + apart),
				   (const __m128i *)low);
}

/* Moves the even bytes of `count` registers before the odd ones. */
AVX2 SPECIALISED void unzip(__m256i *v, size_t count)
{
	const __m256i low = _mm256_set1_epi16(0xff);
	__m256i out[8];

	for (size_t i = 0; i < count / 2; i++) {
		__m256i a = v[2 * i], b = v[2 * i + 1];

		out[i] = _mm256_packus_epi16(a & low, b & low);
		out[count / 2 + i] = _mm256_packus_epi16(
			_mm256_srli_epi16(a, 8), _mm256_srli_epi16(b, 8));
	}
	for (size_t i = 0; i < count; i++)
		v[i] = out[i];
}

/* The inverse of unzip(). */
AVX2 SPECIALISED void zip(__m256i *v, size_t count)
{
	__m256i out[8];

	for (size_t i = 0; i < count / 2; i++) {
		out[2 * i] = _mm256_unpacklo_epi8(v[i], v[count / 2 + i]);
		out[2 * i + 1] = _mm256_unpackhi_epi8(v[i], v[count / 2 + i]);
	}
	for (size_t i = 0; i < count; i++)
		v[i] = out[i];
}

/*
 * On entry register k holds byte k of each of some words. On return it holds
 * the k-th part of those words, with their bytes together.
 */
AVX2 SPECIALISED void interleave(__m256i *v, size_t count)
{
	if (count > 1)
		zip(v, count);
	if (count > 2)
		zip(v, count);
	if (count > 4)
		zip(v, count);
}

AVX2 SPECIALISED void deinterleave(__m256i *v, size_t count)
{
	if (count > 1)
		unzip(v, count);
	if (count > 2)
		unzip(v, count);
	if (count > 4)
		unzip(v, count);
}

/* Fills each half of a register with copies of its last `size` bytes. */
AVX2 SPECIALISED __m256i repeat_last(__m256i x, size_t size)
{
	return _mm256_shuffle_epi8(
		x, byte_indices() | _mm256_set1_epi8((char)(16 - size)));
}

/*
 * Adds to each word the sum that ends `stride` bytes before it. `*carry` holds
 * copies of the `stride` bytes of sums before `x`, and then of its last ones.
 */
AVX2 SPECIALISED __m256i prefix_sum(__m256i x, __m256i *carry, size_t width,
				    size_t stride)
{
	if (stride == 1)
		x = add(x, _mm256_slli_si256(x, 1), width);
	if (stride <= 2)
		x = add(x, _mm256_slli_si256(x, 2), width);
	if (stride <= 4)
		x = add(x, _mm256_slli_si256(x, 4), width);
	if (stride <= 8)
		x = add(x, _mm256_slli_si256(x, 8), width);

	__m256i totals = repeat_last(x, stride);
	__m256i swapped = _mm256_permute2x128_si256(totals, totals, 1);
	__m256i from_low =
		_mm256_blend_epi32(_mm256_setzero_si256(), swapped, 0xf0);

	x = add(add(x, from_low, width), *carry, width);
	*carry = add(*carry, add(totals, swapped, width), width);
	return x;
}

#endif
#endif
