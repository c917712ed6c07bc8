/* The literals section of a block: Huffman streams, raw bytes or one byte. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "cpu_ref/zstd_coding.h"

struct huffman {
	unsigned longest;
	/* longest + 1 - a code's length, or 0 for a symbol that is not used. */
	uint8_t weights[HUFFMAN_SYMBOLS];
	uint16_t codes[HUFFMAN_SYMBOLS];
	uint32_t total_bits;
};

static int compare_keys(const void *a, const void *b)
{
	return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

/*
 * One level of package-merge. It merges the leaves with the packages of the
 * level before, notes which items are leaves, and pairs the items off as the
 * new packages. A leaf goes before a package of the same count.
 */
static void merge_level(const uint32_t *leaves, uint32_t *packages,
			bool *is_leaf)
{
	uint32_t items[2 * HUFFMAN_SYMBOLS];
	unsigned leaf = 0, package = 0;

	for (unsigned i = 0; i < 2 * HUFFMAN_SYMBOLS; i++) {
		is_leaf[i] = package == HUFFMAN_SYMBOLS ||
			     (leaf < HUFFMAN_SYMBOLS &&
			      leaves[leaf] <= packages[package]);
		items[i] = is_leaf[i] ? leaves[leaf++] : packages[package++];
	}
	for (size_t i = 0; i < HUFFMAN_SYMBOLS; i++)
		packages[i] =
			MIN(items[2 * i] + items[2 * i + 1], HUFFMAN_ABSENT);
}

/*
 * Finds the best code within HUFFMAN_BITS_MAX for rising counts. The code is
 * made of the first 2 * used - 2 items of the last level. A leaf's length is
 * how often it occurs in those and, level by level, inside their packages.
 */
static void package_merge(const uint32_t *leaves, unsigned used,
			  uint8_t *lengths)
{
	bool is_leaf[HUFFMAN_BITS_MAX][2 * HUFFMAN_SYMBOLS];
	uint32_t packages[HUFFMAN_SYMBOLS];
	unsigned taken = 2 * used - 2;

	for (unsigned i = 0; i < HUFFMAN_SYMBOLS; i++)
		packages[i] = HUFFMAN_ABSENT;
	for (unsigned level = 0; level < HUFFMAN_BITS_MAX; level++)
		merge_level(leaves, packages, is_leaf[level]);
	for (unsigned level = HUFFMAN_BITS_MAX; level--;) {
		unsigned leaf = 0;

		for (unsigned i = 0; i < taken; i++)
			if (is_leaf[level][i])
				lengths[leaf++]++;
		taken = 2 * (taken - leaf);
	}
}

/* Codes rise from the longest to the shortest, and then by symbol. */
static void assign_codes(struct huffman *code)
{
	unsigned next = 0;

	for (unsigned weight = 1; weight <= code->longest; weight++, next /= 2)
		for (unsigned s = 0; s < HUFFMAN_SYMBOLS; s++)
			if (code->weights[s] == weight)
				code->codes[s] = next++;
}

static void fit_code(struct huffman *code, const uint32_t *counts,
		     unsigned used)
{
	uint32_t keys[HUFFMAN_SYMBOLS], leaves[HUFFMAN_SYMBOLS];
	uint8_t lengths[HUFFMAN_SYMBOLS] = { 0 };

	for (unsigned s = 0; s < HUFFMAN_SYMBOLS; s++)
		keys[s] = (counts[s] ?: HUFFMAN_ABSENT) << 8 | s;
	qsort(keys, HUFFMAN_SYMBOLS, sizeof(keys[0]), compare_keys);
	for (unsigned i = 0; i < HUFFMAN_SYMBOLS; i++)
		leaves[i] = keys[i] >> 8;
	package_merge(leaves, used, lengths);

	*code = (struct huffman){ .longest = lengths[0] };
	for (unsigned i = 0; i < used; i++) {
		code->weights[keys[i] & 0xff] = code->longest + 1 - lengths[i];
		code->total_bits += leaves[i] * lengths[i];
	}
	assign_codes(code);
}

/* Two FSE states take the weights in turn. False if all are the same. */
static bool write_coded_weights(const uint8_t *weights, unsigned count,
				struct bit_writer *out)
{
	uint32_t counts[FSE_SYMBOLS] = { 0 };
	struct fse_table table;
	unsigned states[2] = { 0 };

	for (unsigned i = 0; i < count; i++)
		counts[weights[i]]++;
	fse_fit(&table, counts, WEIGHTS_LOG_MAX);
	if (!table.log)
		return false;
	fse_describe(&table, out);
	for (unsigned i = count; i--;)
		states[i % 2] = i + 2 >= count
					? fse_begin(&table, weights[i])
					: fse_encode(&table, states[i % 2],
						     weights[i], out);
	bits_add(out, states[1], table.log);
	bits_add(out, states[0], table.log);
	bits_end_stream(out);
	return true;
}

/* Writes the smaller form of the tree. False if neither form can hold it. */
static bool write_tree(const struct huffman *code, struct bit_writer *out)
{
	unsigned count = HUFFMAN_SYMBOLS - 1;
	size_t start = out->bits;

	/*
	 * The last used symbol's weight is left out, since the rest imply it.
	 */
	while (!code->weights[count])
		count--;

	bool direct_fits = count <= DIRECT_WEIGHTS_MAX;
	size_t limit = direct_fits ? (count - 1) / 2 : CODED_WEIGHTS_BYTES_MAX;

	out->bits += 8;
	if (write_coded_weights(code->weights, count, out) &&
	    (out->bits - start) / 8 - 1 <= limit) {
		bits_set(out, start, (out->bits - start) / 8 - 1, 8);
		return true;
	}
	if (!direct_fits)
		return false;
	out->bits = start;
	bits_add(out, CODED_WEIGHTS_BYTES_MAX + count, 8);
	for (unsigned i = 0; i < count; i += 2) {
		bits_add(out, i + 1 < count ? code->weights[i + 1] : 0, 4);
		bits_add(out, code->weights[i], 4);
	}
	return true;
}

static void write_streams(const struct huffman *code, const uint8_t *literals,
			  uint32_t count, unsigned streams,
			  struct bit_writer *out)
{
	uint32_t each = howmany(count, streams);
	size_t jump_table = out->bits;

	out->bits += 16 * (size_t)(streams - 1);
	for (unsigned s = 0; s < streams; s++) {
		size_t start = out->bits;

		for (uint32_t i = MIN((s + 1) * each, count); i-- > s * each;)
			bits_add(out, code->codes[literals[i]],
				 code->longest + 1 -
					 code->weights[literals[i]]);
		bits_end_stream(out);
		if (s + 1 < streams)
			bits_set(out, jump_table + 16 * (size_t)s,
				 (out->bits - start) / 8, 16);
	}
}

static unsigned plain_header_bytes(uint32_t count)
{
	return 1 + (count >= PLAIN_LITERALS_2_BYTES) +
	       (count >= PLAIN_LITERALS_3_BYTES);
}

static bool write_coded(const struct huffman *code, const uint8_t *literals,
			uint32_t count, size_t limit, struct bit_writer *out)
{
	unsigned streams = count < FOUR_STREAMS_MIN ? 1 : 4;
	unsigned format = (streams == 4) + (count >= CODED_LITERALS_4_BYTES) +
			  (count >= CODED_LITERALS_5_BYTES);
	unsigned header_bytes = 2 + MAX(format, 1);
	unsigned size_bits = 4 * header_bytes - 2;
	size_t start = out->bits;

	bits_add(out, FORM_COMPRESSED | format << 2, 4);
	bits_add(out, count, size_bits);
	out->bits += size_bits;
	if (!write_tree(code, out))
		return false;

	/* The end of each stream adds at most one byte. */
	size_t bound = (out->bits - start) / 8 + code->total_bits / 8 +
		       (streams == 4 ? JUMP_TABLE_BYTES + 4 : 1);

	if (bound >= limit)
		return false;
	write_streams(code, literals, count, streams, out);
	bits_set(out, start + 4 + size_bits,
		 (out->bits - start) / 8 - header_bytes, size_bits);
	return true;
}

static void write_plain(enum zstd_form form, const uint8_t *literals,
			uint32_t count, struct bit_writer *out)
{
	unsigned header_bytes = plain_header_bytes(count);

	if (header_bytes == 1)
		bits_add(out, form | count << 3, 8);
	else
		bits_add(out, form | (2 * header_bytes - 3) << 2 | count << 4,
			 8 * header_bytes);
	bits_add_bytes(out, literals, form == FORM_RLE ? 1 : count);
}

bool zstd_write_huffman(const uint8_t *literals, uint32_t count, size_t limit,
			struct bit_writer *out)
{
	uint32_t counts[HUFFMAN_SYMBOLS] = { 0 };
	struct huffman code;
	unsigned used = 0;

	for (uint32_t i = 0; i < count; i++)
		used += !counts[literals[i]]++;
	if (used < 2)
		return false;
	fit_code(&code, counts, used);
	return write_coded(&code, literals, count, limit, out);
}

void zstd_write_literals(const uint8_t *literals, uint32_t count,
			 struct bit_writer *out)
{
	size_t start = out->bits, raw_bytes = plain_header_bytes(count) + count;

	if (count && !memcmp(literals, literals + 1, count - 1)) {
		write_plain(FORM_RLE, literals, count, out);
	} else if (!zstd_write_huffman(literals, count, raw_bytes, out)) {
		out->bits = start;
		write_plain(FORM_RAW, literals, count, out);
	}
}
