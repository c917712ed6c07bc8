/*
 * Cheap tests of a page, which say what is worth trying on it. A wrong answer
 * costs time or bytes, and never correctness.
 */
#ifndef CPU_REF_HEURISTICS_H
#define CPU_REF_HEURISTICS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum page_hint {
	HINT_SPARSE = 1, /* it has many zeros */
	HINT_SMOOTH = 2, /* it looks like an array of numbers */
	HINT_NOISY = 4,	 /* it is a full page that looks like random bytes */
};

/* Returns the hints that 256 bytes from across a zero-padded page give. */
unsigned hints_of_page(const uint8_t *plain, size_t plain_bytes);

/* Searches a noisy page for long repeats, at any distance. */
bool hints_find_no_repeats(const uint8_t *plain);

#endif
