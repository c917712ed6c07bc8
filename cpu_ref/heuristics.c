#include "cpu_ref/heuristics.h"

#include <string.h>

#include "base/format.h"
#include "base/util.h"
#include "cpu_ref/words.h"

enum {
	SPOTS = 16, /* of 16 bytes each */

	/* Counts among the 256 bytes seen, and what random bytes would give. */
	SPARSE_ZEROS = 8,     /* 1 */
	NOISY_STEPS_MAX = 48, /* 32 */
	NOISY_HIGH_MIN = 104, /* 128 */
	NOISY_HIGH_MAX = 152,
	SMOOTH_COLUMN_STEPS = 18, /* 4, of the column's 32 */

	/* Any byte that is rare in text would do. Noise has one in 256. */
	ANCHOR = 0xa7,
	LONGEST_GAP = 1536,
};

typedef uint8_t bytes16 __attribute__((vector_size(16)));

static bytes16 load_16(const uint8_t *at)
{
	bytes16 bytes;

	memcpy(&bytes, at, sizeof(bytes));
	return bytes;
}

static unsigned sum(bytes16 counts)
{
	unsigned total = 0;

	for (size_t i = 0; i < sizeof(counts); i++)
		total += counts[i];
	return total;
}

/*
 * In an array of any word size and phase, the words' top bytes fill at least
 * one column of eight, and change little down it if the sign is left out.
 */
struct hints hints_of_page(const uint8_t *plain, size_t plain_bytes)
{
	size_t stride = plain_bytes / (8 * SPOTS + 1) * 8;
	bytes16 zeros = { 0 }, controls = { 0 }, high = { 0 },
		small_steps = { 0 };
	unsigned best_column = 0;

	for (size_t spot = 0; spot < SPOTS; spot++, plain += stride) {
		bytes16 x = load_16(plain), step = load_16(plain + 8) - x;

		/* A true comparison is -1. */
		zeros -= (bytes16)(x == 0);
		controls -= (bytes16)(x < '\t');
		high -= (bytes16)(x >= 0x80);
		small_steps -= (bytes16)(((step + 8) & 0x70) == 0);
	}
	if (sum(controls | high) == 0)
		return (struct hints){ 0 }; /* ASCII */

	for (size_t i = 0; i < 8; i++) {
		unsigned column = small_steps[i] + small_steps[i + 8];

		best_column = MAX(best_column, column);
	}

	struct hints hints = { .sparse = sum(zeros) >= SPARSE_ZEROS,
				 .smooth = best_column >= SMOOTH_COLUMN_STEPS };
	hints.noisy = plain_bytes == PAGE_BYTES && !hints.sparse &&
		       !hints.smooth && sum(small_steps) <= NOISY_STEPS_MAX &&
		       sum(high) >= NOISY_HIGH_MIN &&
		       sum(high) <= NOISY_HIGH_MAX;
	return hints;
}

/*
 * Both copies of a repeat hold the same anchors, so only the words at anchors
 * need comparing. A short pattern may hold none, and shows as a long gap.
 */
bool hints_find_no_repeats(const uint8_t *plain)
{
	const uint8_t *end = plain + PAGE_BYTES - 3;
	uint32_t seen[256] = { 0 };

	for (const uint8_t *at = plain;; at++) {
		size_t left = (size_t)(end - at);

		at = memchr(at, ANCHOR, MIN(left, LONGEST_GAP));
		if (!at)
			return left < LONGEST_GAP;

		uint32_t word = (uint32_t)word_load(at, 4, false);
		if (seen[at[1]] == word)
			return false;
		seen[at[1]] = word;
	}
}
