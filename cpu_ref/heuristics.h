/*
 * Cheap tests of a page, which say what is worth trying on it. A wrong answer
 * costs time or bytes, and never correctness.
 */
#ifndef CPU_REF_HEURISTICS_H
#define CPU_REF_HEURISTICS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hints {
	bool sparse; /* rze could win */
	bool smooth; /* numeric could win */
	bool noisy;  /* a full page that looks like random bytes */
};

/* Looks at 16 spots of a zero-padded page. */
struct hints hints_of_page(const uint8_t *plain, size_t plain_bytes);

/* Searches a noisy page for long repeats, at any distance. */
bool hints_find_no_repeats(const uint8_t *plain);

#endif
