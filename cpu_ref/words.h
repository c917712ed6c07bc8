/* Loads and stores of unaligned words, for loops where `width` is constant. */
#ifndef CPU_REF_WORDS_H
#define CPU_REF_WORDS_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Forces inlining, so that constant arguments are folded into the body. */
#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED uint64_t word_mask(size_t width)
{
	return UINT64_MAX >> (64 - 8 * width);
}

SPECIALISED uint64_t word_swap(uint64_t word, size_t width)
{
	return width == 2   ? __builtin_bswap16((uint16_t)word)
	       : width == 4 ? __builtin_bswap32((uint32_t)word)
			    : __builtin_bswap64(word);
}

SPECIALISED uint64_t word_load(const uint8_t *at, size_t width, bool big_endian)
{
	uint64_t word = 0;

	memcpy(&word, at, width);
	word = le64toh(word);
	return big_endian ? word_swap(word, width) : word;
}

SPECIALISED void word_store(uint8_t *at, size_t width, bool big_endian,
			    uint64_t word)
{
	word = htole64(big_endian ? word_swap(word, width) : word);
	memcpy(at, &word, width);
}

#endif
