/* The filter's inner loops with AVX2. Each round converts 32 words. */
#include "cpu_ref/avx2_words.h"
#include "cpu_ref/columns.h"

#ifdef __x86_64__

/* Each word's most significant bit, as the number 0 or 1. */
AVX2 SPECIALISED __m256i top_bits(__m256i x, size_t width)
{
	return _mm256_srli_epi64(x, 8 * (int)width - 1) & broadcast(1, width);
}

AVX2 SPECIALISED __m256i halve(__m256i x, size_t width)
{
	return _mm256_srli_epi64(x, 1) &
	       broadcast(word_mask(width) >> 1, width);
}

AVX2 SPECIALISED __m256i negate(__m256i x, size_t width)
{
	return subtract(_mm256_setzero_si256(), x, width);
}

/* The residuals of the 16 bytes at `at`, and of the same 16 words later. */
AVX2 SPECIALISED __m256i residuals(const uint8_t *at, __m256i order,
				   size_t width,
				   enum filter_transform transform)
{
	size_t back = columns_distance(transform) * width;
	__m256i x = _mm256_shuffle_epi8(load_halves(at, 16 * width), order);

	if (transform == FILTER_KEEP)
		return x;
	if (transform == FILTER_ROTATE)
		return add(x, x, width) | top_bits(x, width);

	__m256i earlier = load_halves(at - back, 16 * width);
	x = subtract(x, _mm256_shuffle_epi8(earlier, order), width);
	return add(x, x, width) ^ negate(top_bits(x, width), width);
}

AVX2 SPECIALISED void to_columns(struct vector_columns job, size_t width,
				 enum filter_transform transform)
{
	__m256i order = byte_order(width, job.filter & FILTER_BIG_ENDIAN);

	for (size_t i = job.first; i < job.end; i += VECTOR_BLOCK_WORDS) {
		__m256i v[8];

		for (size_t part = 0; part < width; part++)
			v[part] = residuals(job.from + i * width + 16 * part,
					    order, width, transform);
		deinterleave(v, width);
		for (size_t rank = 0; rank < width; rank++)
			store_32(job.to + rank * job.count + i, v[rank]);
	}
}

/*
 * interleave() leaves the first 16 words in the registers' low halves, and the
 * other 16 in their high halves. This gives the `part`-th 32 bytes of all 32.
 */
AVX2 SPECIALISED __m256i part_in_order(const __m256i *v, size_t part,
				       size_t width)
{
	if (width == 1)
		return v[0];
	if (2 * part < width)
		return _mm256_permute2x128_si256(v[2 * part], v[2 * part + 1],
						 0x20);
	return _mm256_permute2x128_si256(v[2 * part - width],
					 v[2 * part - width + 1], 0x31);
}

AVX2 SPECIALISED __m256i restore(__m256i x, __m256i *carry, size_t width,
				 enum filter_transform transform)
{
	__m256i low_bits = x & broadcast(1, width);

	if (transform == FILTER_KEEP)
		return x;
	if (transform == FILTER_ROTATE)
		return halve(x, width) |
		       _mm256_slli_epi64(low_bits, 8 * (int)width - 1);
	return prefix_sum(halve(x, width) ^ negate(low_bits, width), carry,
			  width, columns_distance(transform) * width);
}

AVX2 SPECIALISED void from_columns(struct vector_columns job, size_t width,
				   enum filter_transform transform)
{
	__m256i order = byte_order(width, job.filter & FILTER_BIG_ENDIAN);
	uint8_t *out = job.to + job.first * width;
	/* The sums go on from the words that were restored before this call. */
	__m256i carry = repeat_last(
		_mm256_shuffle_epi8(load_halves(out - 16, 0), order),
		columns_distance(transform) * width);

	for (size_t i = job.first; i < job.end; i += VECTOR_BLOCK_WORDS) {
		__m256i v[8];

		for (size_t rank = 0; rank < width; rank++)
			v[rank] = load_32(job.from + rank * job.count + i);
		interleave(v, width);
#pragma GCC unroll 8
		for (size_t part = 0; part < width; part++, out += 32) {
			__m256i x = restore(part_in_order(v, part, width),
					    &carry, width, transform);

			store_32(out, _mm256_shuffle_epi8(x, order));
		}
	}
}

AVX2 void avx2_to_columns(const struct vector_columns *job){
	COLUMNS_SPECIALISE(to_columns, job)
}

AVX2 void avx2_from_columns(const struct vector_columns *job)
{
	COLUMNS_SPECIALISE(from_columns, job)
}

#endif
