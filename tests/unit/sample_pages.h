/* Seeded pages and damage, for the tests of the CPU codecs and the kernels. */
#ifndef TESTS_UNIT_SAMPLE_PAGES_H
#define TESTS_UNIT_SAMPLE_PAGES_H

#include <stddef.h>
#include <stdint.h>

#include "base/format.h"

enum sample_kind {
	SAMPLE_NOISE,
	SAMPLE_TEXT,
	SAMPLE_SPARSE,	/* scattered words among zeros */
	SAMPLE_RUNS,	/* stretches of zeros, of one byte and of noise */
	SAMPLE_WALK,	/* a random walk, in any of numeric's layouts */
	SAMPLE_WEIGHTS, /* bell-shaped BF16 or FP32 values */
	SAMPLE_CARRIES, /* words of 00, 55, 7f, 80, aa and ff bytes */
	SAMPLE_KINDS
};

/* Advances `seed`. */
uint64_t sample_random(uint64_t *seed);
size_t sample_below(uint64_t *seed, size_t bound);

/* Each fills PAGE_BYTES. The last two lay their numbers out as `param` says. */
void sample_page(uint64_t *seed, enum sample_kind kind, uint8_t *page);
void sample_walk(uint64_t *seed, uint8_t param, unsigned step_bits,
		 uint8_t *page);
void sample_weights(uint64_t *seed, uint8_t param, uint8_t *page);

/* Any kind; one time in four, cut short and padded. Returns its size. */
size_t sample_any_page(uint64_t *seed, uint8_t *page);

uint8_t sample_numeric_param(uint64_t *seed);

/* Changes a stream's bytes, size or param. `stream` holds PAGE_BYTES. */
void sample_damage(uint64_t *seed, struct page_info *info, uint8_t *stream);

#endif
