/*
 * The byte loops of the AVX2 path. A bitmap byte selects a shuffle that moves
 * eight bytes at once. PEXT and PDEP would need no tables, but take hundreds of
 * cycles on AMD processors before Zen 3.
 */
#include "cpu_ref/avx2.h"

#include <pthread.h>

#include "base/format.h"
#include "cpu_ref/vector.h"

#ifdef __x86_64__

enum { SHUFFLE_ZERO = 0x80 };

/* Written once, before vector_avx2() first returns. */
static struct {
	uint8_t pack[256][8], unpack[256][8], repeat[256][8];
} shuffles;

static void build_shuffles(void)
{
	for (unsigned marks = 0; marks < 256; marks++) {
		uint8_t kept = 0;

		for (uint8_t i = 0; i < 8; i++) {
			bool marked = marks >> i & 1;

			shuffles.unpack[marks][i] =
				marked ? kept : SHUFFLE_ZERO;
			if (marked)
				shuffles.pack[marks][kept++] = i;
			shuffles.repeat[marks][i] = kept;
		}
	}
}

AVX2 SPECIALISED __m128i load_8(const uint8_t *at)
{
	return _mm_loadu_si64(at);
}

AVX2 SPECIALISED void shuffle_8(__m128i bytes, const uint8_t *shuffle,
				uint8_t *out)
{
	_mm_storeu_si64(out, _mm_shuffle_epi8(bytes, load_8(shuffle)));
}

AVX2 SPECIALISED void mark_unequal(__m256i a, __m256i b, uint8_t *bitmap)
{
	uint32_t equal = _mm256_movemask_epi8(_mm256_cmpeq_epi8(a, b));

	word_store(bitmap, 4, false, ~equal);
}

AVX2 static void mark_nonzero(const uint8_t *page, uint8_t *bitmap)
{
#pragma GCC unroll 4
	for (size_t i = 0; i < PAGE_BYTES / 32; i++)
		mark_unequal(load_32(page + 32 * i), _mm256_setzero_si256(),
			     bitmap + 4 * i);
}

AVX2 static void mark_changes(const uint8_t *bytes, size_t size,
			      uint8_t *bitmap)
{
	for (; size >= 32; size -= 32, bytes += 32, bitmap += 4)
		mark_unequal(load_32(bytes), load_32(bytes - 1), bitmap);
	for (; size; size -= 8, bytes += 8)
		*bitmap++ = (uint8_t)~_mm_movemask_epi8(
			_mm_cmpeq_epi8(load_8(bytes), load_8(bytes - 1)));
}

AVX2 static size_t count(const uint8_t *bitmap, size_t bitmap_bytes)
{
	size_t bits = 0;

#pragma GCC unroll 4
	for (size_t i = 0; i < bitmap_bytes; i += 8)
		bits += _mm_popcnt_u64(word_load(bitmap + i, 8, false));
	return bits;
}

AVX2 SPECIALISED uint8_t *pack_8(const uint8_t *bytes, unsigned marks,
				 uint8_t *kept)
{
	shuffle_8(load_8(bytes), shuffles.pack[marks], kept);
	return kept + _mm_popcnt_u64(marks);
}

/*
 * Stretches of a bit plane are mostly all zeros or have none, so both cases
 * have a fast path.
 */
AVX2 static void pack(const uint8_t *bytes, size_t size, const uint8_t *bitmap,
		      uint8_t *kept)
{
	for (; size >= 64; size -= 64, bytes += 64, bitmap += 8) {
		uint64_t marks = word_load(bitmap, 8, false);

		if (marks == UINT64_MAX) {
			store_32(kept, load_32(bytes));
			store_32(kept + 32, load_32(bytes + 32));
			kept += 64;
		} else if (marks) {
			for (size_t i = 0; i < 8; i++)
				kept = pack_8(bytes + 8 * i, bitmap[i], kept);
		}
	}
	for (; size; size -= 8, bytes += 8)
		kept = pack_8(bytes, *bitmap++, kept);
}

AVX2 static void unpack(const uint8_t *kept, const uint8_t *bitmap,
			uint8_t *page)
{
	for (uint8_t *end = page + PAGE_BYTES; page < end;
	     page += 64, bitmap += 8) {
		if (word_load(bitmap, 8, false) == 0) {
			store_32(page, _mm256_setzero_si256());
			store_32(page + 32, _mm256_setzero_si256());
			continue;
		}
		for (size_t i = 0; i < 8; i++) {
			unsigned marks = bitmap[i];

			shuffle_8(load_8(kept), shuffles.unpack[marks],
				  page + 8 * i);
			kept += _mm_popcnt_u64(marks);
		}
	}
}

AVX2 static void repeat(const uint8_t *kept, const uint8_t *bitmap,
			uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size / 8; i++) {
		unsigned marks = bitmap[i];

		shuffle_8(_mm_loadu_si128((const __m128i *)(kept - 1)),
			  shuffles.repeat[marks], bytes + 8 * i);
		kept += _mm_popcnt_u64(marks);
	}
}

const struct vector_ops *vector_avx2(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static const struct vector_ops ops = {
		.mark_nonzero = mark_nonzero,
		.mark_changes = mark_changes,
		.count = count,
		.pack = pack,
		.unpack = unpack,
		.repeat = repeat,
		.to_planes = avx2_to_planes,
		.from_planes = avx2_from_planes,
		.to_columns = avx2_to_columns,
		.from_columns = avx2_from_columns,
	};

	if (!__builtin_cpu_supports("avx2") ||
	    !__builtin_cpu_supports("popcnt"))
		return NULL;
	pthread_once(&once, build_shuffles);
	return &ops;
}

#else

const struct vector_ops *vector_avx2(void)
{
	return NULL;
}

#endif
