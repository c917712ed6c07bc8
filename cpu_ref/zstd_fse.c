/*
 * Finite State Entropy tables for the reference encoder. Every symbol that
 * occurs gets a whole cell or more. The format's "less than 1" share is never
 * used, so that a kernel can work out each cell's symbol on its own.
 */
#include <assert.h>
#include <stdbool.h>

#include "base/util.h"
#include "cpu_ref/zstd_coding.h"

/* A larger table codes more closely, but takes more bytes to describe. */
static unsigned choose_log(uint32_t total, unsigned used, unsigned log_max)
{
	unsigned log = MAX(highest_bit(total / 4 | 1), highest_bit(used) + 2);

	return used == 1 ? 0 : MIN(MAX(log, FSE_LOG_MIN), log_max);
}

/*
 * Gives a cell to the symbol that gains most by it, or takes one from the
 * symbol that loses least. Either amount is close to the count divided by the
 * mean of the old and the new share. The highest symbol wins a tie.
 */
static void move_cell(struct fse_table *table, const uint32_t *counts, int step)
{
	unsigned best = FSE_SYMBOLS;
	uint32_t best_worth = 0;

	for (unsigned s = 0; s < FSE_SYMBOLS; s++) {
		if (!counts[s] || table->shares[s] + step == 0)
			continue;

		uint32_t worth =
			(counts[s] << 8) / (2 * table->shares[s] + step);
		bool better =
			step > 0 ? worth >= best_worth : worth <= best_worth;

		if (best == FSE_SYMBOLS || better) {
			best = s;
			best_worth = worth;
		}
	}
	table->shares[best] += step;
}

static void share_cells(struct fse_table *table, const uint32_t *counts,
			uint32_t total)
{
	unsigned size = 1u << table->log, sum = 0;

	for (unsigned s = 0; s < FSE_SYMBOLS; s++) {
		uint32_t rounded = (counts[s] * size + total / 2) / total;

		table->shares[s] = counts[s] ? MAX(rounded, 1) : 0;
		sum += table->shares[s];
	}
	for (; sum < size; sum++)
		move_cell(table, counts, 1);
	for (; sum > size; sum--)
		move_cell(table, counts, -1);
}

static void spread_cells(struct fse_table *table)
{
	unsigned size = 1u << table->log, step = size / 2 + size / 8 + 3;
	uint8_t owners[1 << FSE_LOG_MAX] = { 0 };
	uint16_t next[FSE_SYMBOLS];
	unsigned placed = 0;

	for (unsigned s = 0; s < FSE_SYMBOLS; s++) {
		table->firsts[s] = next[s] = placed;
		for (unsigned i = 0; i < table->shares[s]; i++)
			owners[placed++ * step % size] = s;
	}
	for (unsigned cell = 0; cell < size; cell++)
		table->states[next[owners[cell]]++] = size + cell;
}

void fse_fit(struct fse_table *table, const uint32_t counts[FSE_SYMBOLS],
	     unsigned log_max)
{
	uint32_t total = 0;
	unsigned used = 0;

	for (unsigned s = 0; s < FSE_SYMBOLS; s++) {
		total += counts[s];
		used += counts[s] != 0;
	}
	assert(total);
	table->log = choose_log(total, used, log_max);
	share_cells(table, counts, total);
	spread_cells(table);
}

/* Writes a value from 0 to `limit`. The lowest ones take a bit less. */
static void write_bounded(struct bit_writer *out, unsigned value,
			  unsigned limit)
{
	unsigned bits = highest_bit(limit), half = 1u << bits;
	unsigned short_values = 2 * half - 1 - limit;

	if (value < short_values)
		bits_add(out, value, bits);
	else
		bits_add(out, value < half ? value : value + short_values,
			 bits + 1);
}

void fse_describe(const struct fse_table *table, struct bit_writer *out)
{
	unsigned left = 1u << table->log, s = 0;

	if (!table->log) {
		while (!table->shares[s])
			s++;
		bits_add(out, s, 8);
		return;
	}
	bits_add(out, table->log - FSE_LOG_MIN, 4);
	while (left) {
		unsigned share = table->shares[s++], zeros = 0;

		write_bounded(out, share + 1, left + 1);
		left -= share;
		if (share)
			continue;
		/* A share of 0 is followed by the number of further ones. */
		for (; !table->shares[s]; s++)
			zeros++;
		for (; zeros >= 3; zeros -= 3)
			bits_add(out, 3, 2);
		bits_add(out, zeros, 2);
	}
	bits_pad(out);
}

unsigned fse_encode(const struct fse_table *table, unsigned state,
		    unsigned symbol, struct bit_writer *out)
{
	unsigned share = table->shares[symbol], bits = 0;

	while (state >> bits >= 2 * share)
		bits++;
	bits_add(out, state, bits);
	return table->states[table->firsts[symbol] + (state >> bits) - share];
}

/*
 * A decoder of Huffman weights finds their end only by running out of bits, so
 * its last state must ask for at least one. A step from the highest state
 * always leads to such a state.
 */
unsigned fse_begin(const struct fse_table *table, unsigned symbol)
{
	struct bit_writer nowhere = { 0 };

	return fse_encode(table, (2u << table->log) - 1, symbol, &nowhere);
}
