/* Shared by the files of the AVX2 path, which exists on x86-64 only. */
#ifndef CPU_REF_AVX2_H
#define CPU_REF_AVX2_H
#ifdef __x86_64__

#include <immintrin.h>

#include "cpu_ref/vector.h"
#include "cpu_ref/words.h"

/* AVX2 is enabled for single functions, so the rest runs on any x86-64. */
#define AVX2 __attribute__((target("avx2,popcnt")))

AVX2 SPECIALISED __m256i load_32(const uint8_t *at)
{
	return _mm256_loadu_si256((const __m256i *)at);
}

AVX2 SPECIALISED void store_32(uint8_t *at, __m256i bytes)
{
	_mm256_storeu_si256((__m256i *)at, bytes);
}

AVX2 vector_to_planes_fn avx2_to_planes;
AVX2 vector_from_planes_fn avx2_from_planes;
AVX2 vector_columns_fn avx2_to_columns;
AVX2 vector_columns_fn avx2_from_columns;

#endif
#endif
