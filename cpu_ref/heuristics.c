#include "cpu_ref/heuristics.h"

#include <string.h>

#include "base/format.h"
#include "base/util.h"
#include "cpu_ref/words.h"

enum {
	SPOTS = 16, /* of 16 bytes each */

	/*
	 * Thresholds for counts among the 256 bytes that are looked at. Beside
	 * each is the count that random bytes would give.
	 */
	SPARSE_ZEROS = 8,     /* 1 */
	NOISY_STEPS_MAX = 48, /* 32 */
	NOISY_HIGH_MIN = 104, /* 128 */
	NOISY_HIGH_MAX = 152,
	SMOOTH_COLUMN_STEPS = 18, /* 4, of the column's 32 */

	/*
	 * The search for repeats looks only where this byte occurs. Any value
	 * that is rare in text would do.
	 */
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
 * Think of the page as rows of eight bytes. In an array of numbers, whatever
 * their size and phase, at least one column holds their most significant bytes.
 * Apart from the sign bit, that column changes little from row to row.
 */
unsigned hints_of_page(const uint8_t *plain, size_t plain_bytes)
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
		return 0; /* The page is ASCII text. */

	for (size_t i = 0; i < 8; i++) {
		unsigned column = small_steps[i] + small_steps[i + 8];

		best_column = MAX(best_column, column);
	}

	unsigned hints = (sum(zeros) >= SPARSE_ZEROS ? HINT_SPARSE : 0) |
			 (best_column >= SMOOTH_COLUMN_STEPS ? HINT_SMOOTH : 0);
	bool looks_random = sum(small_steps) <= NOISY_STEPS_MAX &&
			    sum(high) >= NOISY_HIGH_MIN &&
			    sum(high) <= NOISY_HIGH_MAX;

	if (!hints && plain_bytes == PAGE_BYTES && looks_random)
		return HINT_NOISY;
	return hints;
}

/*
 * Both copies of a repeat contain the same ANCHOR bytes, so it is enough to
 * compare the words that start at one. A short repeating pattern may contain no
 * such byte, so a long stretch without one counts as a repeat too.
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
