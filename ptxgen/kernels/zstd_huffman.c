#include "ptxgen/kernels/zstd_huffman.h"

#include "ptxgen/kernels/warp.h"
#include "ptxgen/kernels/zstd_block.h"
#include "ptxgen/kernels/zstd_fse.h"

enum {
	/* Each list that is merged ends with a word that no item exceeds. */
	LIST_BYTES = 4 * HUFFMAN_SYMBOLS + 16,
	LANE_ITEMS = 2 * HUFFMAN_SYMBOLS / IR_LANES,
};

struct builder {
	struct ir *k;
	ir_val lane;
	ir_val table;
	ir_val leaves, packages;
	/*
	 * A word for each level and lane. Its low half marks which of the
	 * lane's items are leaves, and its high half counts the leaves before
	 * them.
	 */
	ir_val levels;
	ir_val weights; /* a word for each symbol */
	struct fse_tables fse;
};

static ir_val in_row(const struct builder *b, unsigned row)
{
	return ir_add(b->lane, row * IR_LANES);
}

/* One step of a bitonic sort, on sequences of `size` words. */
static void order_pairs(const struct builder *b, ir_val size, ir_val stride)
{
	struct ir *k = b->k;

	for (unsigned row = 0; row < HUFFMAN_ROWS / 2; row++) {
		ir_val pair = in_row(b, row);
		ir_val left = ir_add(pair, ir_and(pair, ir_sub(0, stride)));
		ir_val falls = ir_ne(ir_and(left, size), 0);
		ir_val low = ir_let(k, "low",
				    ir_add(left, ir_select(falls, stride, 0)));
		ir_val places[] = { ir_at(b->table, low),
				    ir_at(b->table, ir_xor(low, stride)) };
		ir_val x = ir_let(k, "x", places[0]);
		ir_val y = ir_let(k, "y", places[1]);

		ir_set(k, places[0], ir_min(x, y));
		ir_set(k, places[1], ir_max(x, y));
	}
	ir_barrier(k);
}

/* Turns the counts into keys of count << 8 | symbol, in rising order. */
static void sort_symbols(const struct builder *b)
{
	struct ir *k = b->k;

	for (unsigned row = 0; row < HUFFMAN_ROWS; row++) {
		ir_val count = ir_at(b->table, in_row(b, row));

		ir_set(k, count,
		       ir_mad(ir_select(ir_eq(count, 0), HUFFMAN_ABSENT, count),
			      HUFFMAN_SYMBOLS, in_row(b, row)));
	}
	ir_barrier(k);
	IR_FOR (k, size, 2, 2 * HUFFMAN_SYMBOLS, size) {
		ir_val stride = ir_var(k, "stride", size);

		IR_DO_WHILE (k, ir_gt(stride, 1)) {
			ir_set(k, stride, ir_shr(stride, 1));
			order_pairs(b, size, stride);
		}
	}
}

/* Searches for the number of leaves among the first `items` of a merge. */
static ir_val leaves_among(const struct builder *b, ir_val items)
{
	struct ir *k = b->k;
	ir_val low =
		ir_var(k, "low",
		       ir_sub(ir_max(items, HUFFMAN_SYMBOLS), HUFFMAN_SYMBOLS));
	ir_val high = ir_var(k, "high", ir_min(items, HUFFMAN_SYMBOLS));

	IR_WHILE (k, ir_lt(low, high)) {
		ir_val middle =
			ir_let(k, "middle", ir_shr(ir_add(low, high), 1));
		ir_val rival = ir_sub(ir_sub(items, middle), 1);
		ir_val is_among = ir_let(k, "is_among",
					 ir_le(ir_at(b->leaves, middle),
					       ir_at(b->packages, rival)));

		ir_set(k, low, ir_select(is_among, ir_add(middle, 1), low));
		ir_set(k, high, ir_select(is_among, high, middle));
	}
	return low;
}

/* Each lane finds where its LANE_ITEMS of the merge start, and makes them. */
static void merge_level(const struct builder *b, ir_val level)
{
	struct ir *k = b->k;
	ir_val first = ir_let(k, "first", ir_mul(b->lane, LANE_ITEMS));
	ir_val leaf = ir_let(k, "leaf", leaves_among(b, first));
	ir_val marks = ir_shl(leaf, 16);
	ir_val items[LANE_ITEMS], pairs[LANE_ITEMS / 2];

	for (unsigned i = 0; i < LANE_ITEMS; i++) {
		ir_val x = ir_let(k, "x", ir_at(b->leaves, leaf));
		ir_val y = ir_let(
			k, "y",
			ir_at(b->packages, ir_add(ir_sub(first, leaf), i)));
		ir_val is_leaf = ir_select(ir_le(x, y), 1, 0);

		items[i] = ir_let(k, "item", ir_min(x, y));
		marks = ir_let(k, "marks", ir_mad(is_leaf, 1u << i, marks));
		if (i + 1 < LANE_ITEMS)
			leaf = ir_let(k, "leaf", ir_add(leaf, is_leaf));
	}
	for (size_t i = 0; i < LANE_ITEMS / 2; i++)
		pairs[i] = ir_min(ir_add(items[2 * i], items[2 * i + 1]),
				  HUFFMAN_ABSENT);
	ir_set(k, ir_at(b->levels, ir_mad(level, IR_LANES, b->lane)), marks);
	ir_barrier(k);
	for (size_t i = 0; i < LANE_ITEMS / 8; i++)
		ir_store4(k, b->packages,
			  ir_add(ir_mul(b->lane, LANE_ITEMS / 8), i),
			  &pairs[4 * i]);
	ir_barrier(k);
}

/* Gives each lane the code lengths of the sorted symbols in its rows. */
static void package_merge(const struct builder *b, ir_val used, ir_val *lengths)
{
	struct ir *k = b->k;

	for (unsigned row = 0; row < HUFFMAN_ROWS; row++) {
		ir_val rank = in_row(b, row);

		ir_set(k, ir_at(b->leaves, rank),
		       ir_shr(ir_at(b->table, rank), 8));
		ir_set(k, ir_at(b->packages, rank), HUFFMAN_ABSENT);
	}
	IR_IF (k, ir_eq(b->lane, 0)) {
		ir_set(k, ir_at(b->leaves, HUFFMAN_SYMBOLS), ~0u);
		ir_set(k, ir_at(b->packages, HUFFMAN_SYMBOLS), ~0u);
	}
	ir_barrier(k);
	IR_FOR (k, level, 0, HUFFMAN_BITS_MAX, 1) {
		merge_level(b, level);
	}

	ir_val taken = ir_var(k, "taken", ir_mad(used, 2, -2));

	for (unsigned row = 0; row < HUFFMAN_ROWS; row++)
		lengths[row] = ir_var(k, "length", 0);
	IR_FOR (k, done, 0, HUFFMAN_BITS_MAX, 1) {
		ir_val level = ir_sub(HUFFMAN_BITS_MAX - 1, done);
		ir_val marks = ir_at(b->levels,
				     ir_mad(level, IR_LANES, ir_shr(taken, 4)));
		ir_val taken_marks = ir_shl(
			marks, ir_sub(32, ir_and(taken, LANE_ITEMS - 1)));
		ir_val leaves = ir_let(
			k, "leaves",
			ir_add(ir_shr(marks, 16), ir_popcount(taken_marks)));

		for (unsigned row = 0; row < HUFFMAN_ROWS; row++)
			ir_add_to(
				k, lengths[row],
				ir_select(ir_lt(in_row(b, row), leaves), 1, 0));
		ir_set(k, taken, ir_shl(ir_sub(taken, leaves), 1));
	}
}

/* Codes rise from the longest to the shortest, and then by symbol. */
static void assign_codes(const struct builder *b, ir_val longest)
{
	struct ir *k = b->k;
	ir_val queues = b->fse.spare;
	/* A code of weight w takes 2^(w - 1) places in a decoder's table. */
	ir_val shift = ir_sub(b->lane, 1);
	ir_val places = ir_let(k, "places",
			       ir_shl(ir_at(b->fse.symbols, b->lane), shift));
	ir_val end = warp_prefix_sum(k, places);

	ir_set(k, ir_at(queues, b->lane), ir_shr(ir_sub(end, places), shift));
	ir_set(k, ir_at(queues, ir_add(b->lane, FSE_SYMBOLS)), 0);
	ir_barrier(k);
	IR_FOR (k, row, 0, HUFFMAN_SYMBOLS, IR_LANES) {
		ir_val symbol = ir_add(row, b->lane);
		ir_val weight = ir_let(k, "weight", ir_at(b->weights, symbol));
		ir_val code = take_ticket(k, queues, weight);

		ir_set(k, ir_at(b->table, symbol),
		       ir_mad(code, 1 << HUFFMAN_CODE_SHIFT,
			      ir_sub(ir_add(longest, 1), weight)));
	}
}

/*
 * Two FSE states take the weights in turn, and a lane follows each. They only
 * note the states, and the whole warp then writes the bits.
 */
static void write_weight_stream(const struct builder *b, ir_val count,
				ir_val log, const struct bit_writer *out)
{
	struct ir *k = b->k;
	ir_val states = b->leaves, last = ir_let(k, "last", ir_sub(count, 1));
	ir_val state = ir_var(k, "state", fse_first_state(log));

	IR_FOR (k, i, ir_select(ir_lt(b->lane, 2), b->lane, count), count, 2) {
		ir_set(k, ir_at(states, i), state);
		ir_set(k, state,
		       fse_step(&b->fse, 0, state,
				ir_at(b->weights, ir_sub(last, i))));
	}
	ir_barrier(k);
	IR_FOR (k, row, 2, count, IR_LANES) {
		ir_val i = ir_min(ir_add(row, b->lane), last);
		ir_val before = ir_let(k, "before", ir_at(states, i));
		ir_val bits = fse_bits(&b->fse, 0, before,
				       ir_at(b->weights, ir_sub(last, i)));
		struct bit_field field = { 0 };

		bits = ir_select(ir_lt(ir_add(row, b->lane), count), bits, 0);
		field_append(&field, before, ir_let(k, "bits", bits),
			     WEIGHTS_LOG_MAX);
		bits_add_each(out, &field);
	}
	/* The state that took the second weight goes first. */
	bits_add(out, ir_shuffle(k, state, ir_and(count, 1)), log);
	bits_add(out, ir_shuffle(k, state, ir_and(last, 1)), log);
	bits_end_stream(out);
}

/* Each lane writes four weights, which lie high half first in their bytes. */
static void write_direct_weights(const struct builder *b, ir_val count,
				 const struct bit_writer *out)
{
	struct ir *k = b->k;
	struct bit_field field = { 0 };
	ir_val weights[4], first = ir_mul(b->lane, 4);

	bits_add(out, ir_add(count, CODED_WEIGHTS_BYTES_MAX), IR_V(8));
	ir_load4(k, weights, b->weights, b->lane);
	for (unsigned i = 0; i < 4; i += 2) {
		ir_val second = ir_select(ir_lt(ir_add(first, i + 1), count),
					  weights[i + 1], 0);

		field_append(&field, ir_mad(weights[i], 16, second),
			     ir_select(ir_lt(ir_add(first, i), count), 8, 0),
			     8);
	}
	bits_add_each(out, &field);
}

/* Writes the first `count` weights. The rest imply the one after them. */
static ir_val write_tree(const struct builder *b, ir_val count,
			 const struct bit_writer *out)
{
	struct ir *k = b->k;
	ir_val start = bits_bytes(out);

	IR_IF (k, ir_eq(b->lane, 0)) {
		ir_add_to(k, ir_at(b->fse.symbols, ir_at(b->weights, count)),
			  ~0u);
	}
	ir_add_to(k, out->staged_bits, 8);

	ir_val log = fse_fit(&b->fse, ir_let(k, "table", 0),
			     IR_V(WEIGHTS_LOG_MAX), out);

	IR_IF (k, ir_ne(log, 0)) {
		write_weight_stream(b, count, log, out);
	}

	ir_val size = ir_sub(ir_sub(bits_bytes(out), start), 1);
	ir_val direct_fits = ir_le(count, DIRECT_WEIGHTS_MAX);
	ir_val limit = ir_select(direct_fits, ir_shr(ir_sub(count, 1), 1),
				 CODED_WEIGHTS_BYTES_MAX);
	ir_val is_coded = ir_let(k, "is_coded",
				 ir_both(ir_ne(log, 0), ir_le(size, limit)));

	IR_IF (k, is_coded) {
		struct bit_field field = { 0 };

		field_append(&field, ir_select(ir_eq(b->lane, 0), size, 0),
			     IR_V(8), 8);
		bits_put(out, &field, ir_mad(start, 8, 8));
	}
	IR_ELSE (k) {
		bits_restart(out, start);
		write_direct_weights(b, count, out);
	}
	return ir_let(k, "has_tree", ir_either(is_coded, direct_fits));
}

static struct builder builder_begin(struct ir *k, ir_val table)
{
	struct builder b = { .k = k, .lane = ir_lane(k), .table = table };

	b.leaves = ir_shared(k, "leaves", LIST_BYTES);
	b.packages = ir_shared(k, "packages", LIST_BYTES);
	b.levels = ir_shared(k, "levels", 4 * HUFFMAN_BITS_MAX * IR_LANES);
	b.weights = ir_shared(k, "weights", 4 * HUFFMAN_SYMBOLS);
	b.fse.k = k;
	b.fse.symbols = ir_shared(k, "symbols", 4 * FSE_SYMBOLS);
	b.fse.states = ir_shared(k, "states", 2 << WEIGHTS_LOG_MAX);
	b.fse.spare = b.packages;
	warp_fill(k, b.fse.symbols, 4 * FSE_SYMBOLS, 0);
	return b;
}

struct huffman huffman_fit(struct ir *k, ir_val table, ir_val used,
			   const struct bit_writer *out)
{
	struct builder b = builder_begin(k, table);
	ir_val lengths[HUFFMAN_ROWS], bits = IR_V(0), last_symbol = IR_V(0);
	struct huffman code;

	sort_symbols(&b);
	package_merge(&b, used, lengths);

	ir_val longest = ir_shuffle(k, lengths[0], 0);

	for (unsigned row = 0; row < HUFFMAN_ROWS; row++) {
		ir_val key = ir_let(k, "key", ir_at(table, in_row(&b, row)));
		ir_val symbol = ir_and(key, 0xff);
		ir_val is_used = ir_ne(lengths[row], 0);
		ir_val weight = ir_select(
			is_used, ir_sub(ir_add(longest, 1), lengths[row]), 0);

		ir_set(k, ir_at(b.weights, symbol), weight);
		ir_atomic_add(k, b.fse.symbols, weight,
			      ir_select(is_used, 1, 0));
		bits = ir_let(k, "bits",
			      ir_mad(ir_shr(key, 8), lengths[row], bits));
		last_symbol = ir_let(
			k, "last_symbol",
			ir_max(ir_select(is_used, symbol, 0), last_symbol));
	}
	code.total_bits = warp_reduce(k, IR_OP_ADD, bits);
	last_symbol = warp_reduce(k, IR_OP_MAX, last_symbol);
	ir_barrier(k);

	/* Only the unused symbols before the last used one are in the tree. */
	IR_IF (k, ir_eq(b.lane, 0)) {
		ir_set(k, ir_at(b.fse.symbols, 0),
		       ir_sub(ir_add(last_symbol, 1), used));
	}
	assign_codes(&b, longest);
	code.has_tree = write_tree(&b, last_symbol, out);
	return code;
}
