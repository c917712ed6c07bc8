/* Shared memory has 32 banks, and each serves one word in a pass. */
#include "tests/gpusim/access.h"

enum { BANK_ROW_BYTES = 128 };

/* A unit is a word, or the several banks that a wider access takes at once. */
static unsigned extra_passes(const struct access *access, uint32_t lanes,
			     unsigned unit_shift)
{
	unsigned banks = BANK_ROW_BYTES >> unit_shift, most = 1;
	uint32_t units[LANES][LANES];
	uint8_t counts[LANES] = { 0 };

	for (; lanes; lanes &= lanes - 1) {
		uint32_t unit =
			access->offsets[first_lane(lanes)] >> unit_shift;
		unsigned bank = unit & (banks - 1), i = 0;

		while (i < counts[bank] && units[bank][i] != unit)
			i++;
		if (i == counts[bank]) {
			units[bank][counts[bank]++] = unit;
			most = MAX(most, counts[bank]);
		}
	}
	return most - 1;
}

/* The usual case, and a quick one: words this close share no bank. */
ALWAYS_INLINE bool within_one_row(const struct access *access)
{
	uint32_t least = UINT32_MAX, most = 0;

	for (unsigned lane = 0; lane < LANES; lane++) {
		uint32_t active =
			-(uint32_t)((access->lanes & lane_bit[lane]) != 0);
		uint32_t word = (uint32_t)access->offsets[lane] / 4;

		least = MIN(least, word | ~active);
		most = MAX(most, word & active);
	}
	return most - least < BANK_ROW_BYTES / 4;
}

/* Wide accesses are served half or a quarter of a warp at a time. */
VECTORISED unsigned bank_conflicts(const struct access *access)
{
	unsigned unit_shift = __builtin_ctz(MAX(access->size, 4));
	unsigned together = BANK_ROW_BYTES >> unit_shift, total = 0;

	if (within_one_row(access))
		return 0;
	for (unsigned lane = 0; lane < LANES; lane += together)
		total += extra_passes(
			access, access->lanes & low_bits(together) << lane,
			unit_shift);
	return total;
}
