/* Makes changed copies of a golden store, whose checksums still hold. */
#ifndef TESTS_FUZZ_FORGE_H
#define TESTS_FUZZ_FORGE_H

#include <stddef.h>
#include <stdint.h>

/*
 * Writes the store at `original` to a scratch directory, with the changes that
 * `input` spells, and returns that directory. Each call reuses it.
 */
const char *forge_store(const char *original, const uint8_t *input,
			size_t size);

#endif
