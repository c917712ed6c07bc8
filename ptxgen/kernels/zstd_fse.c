#include "ptxgen/kernels/zstd_fse.h"

#include "ptxgen/kernels/warp.h"
#include "ptxgen/kernels/zstd_block.h"

/* The words of `spare`. The first two parts are take_ticket()'s. */
enum { SPARE_PEERS = FSE_SYMBOLS, SPARE_FIRSTS = 2 * FSE_SYMBOLS };

/*
 * A symbol's word has two halves. Adding a state to the upper half leaves the
 * number of bits to write at BITS_SHIFT. The lower half, less INDEX_BIAS, turns
 * what remains of the state into an index of `states`.
 */
enum { BITS_SHIFT = 26, INDEX_BIAS = FSE_TABLE_STATES };

struct fit {
	struct ir *k;
	ir_val log, size;
	ir_val counts[FSE_ROWS], shares[FSE_ROWS];
	ir_val firsts[FSE_ROWS]; /* the sum of the lower symbols' shares */
};

static ir_val symbol_of(struct ir *k, unsigned row)
{
	return ir_add(ir_lane(k), row * IR_LANES);
}

static ir_val sum_of_rows(struct ir *k, const ir_val *values)
{
	return warp_reduce(k, IR_OP_ADD, ir_add(values[0], values[1]));
}

static ir_val choose_log(const struct fit *fit, ir_val total, ir_val log_max)
{
	struct ir *k = fit->k;
	ir_val low = ir_ballot(k, ir_ne(fit->counts[0], 0));
	ir_val high = ir_ballot(k, ir_ne(fit->counts[1], 0));
	ir_val used = ir_add(ir_popcount(low), ir_popcount(high));
	ir_val log = ir_max(highest_bit(ir_or(ir_shr(total, 2), 1)),
			    ir_add(highest_bit(used), 2));

	return ir_let(k, "log",
		      ir_select(ir_eq(used, 1), 0,
				ir_min(ir_max(log, FSE_LOG_MIN), log_max)));
}

/* Adds `step`, 1 or -1, to the share of the symbol that it suits best. */
static void move_cell(const struct fit *fit, ir_val step)
{
	struct ir *k = fit->k;
	ir_val keys[FSE_ROWS];

	for (unsigned r = 0; r < FSE_ROWS; r++) {
		ir_val share = fit->shares[r];
		ir_val worth = ir_div(ir_shl(fit->counts[r], 8),
				      ir_mad(share, 2, step));
		/* Taking a cell away looks for the least worth. */
		ir_val rank = ir_mad(worth, step, 1 << 25);
		ir_val can_move =
			ir_both(ir_ne(share, 0), ir_ne(ir_add(share, step), 0));

		keys[r] = ir_let(
			k, "key",
			ir_select(can_move,
				  ir_mad(rank, FSE_SYMBOLS, symbol_of(k, r)),
				  0));
	}

	ir_val best = warp_reduce(k, IR_OP_MAX, ir_max(keys[0], keys[1]));

	for (unsigned r = 0; r < FSE_ROWS; r++)
		ir_add_to(k, fit->shares[r],
			  ir_select(ir_eq(keys[r], best), step, 0));
}

static void share_cells(struct fit *fit, ir_val total)
{
	struct ir *k = fit->k;

	for (unsigned r = 0; r < FSE_ROWS; r++) {
		ir_val count = fit->counts[r];
		ir_val rounded = ir_div(
			ir_mad(count, fit->size, ir_shr(total, 1)), total);

		fit->shares[r] =
			ir_var(k, "share", ir_max(rounded, ir_min(count, 1)));
	}

	ir_val sum = ir_var(k, "sum", sum_of_rows(k, fit->shares));
	ir_val step =
		ir_let(k, "step", ir_select(ir_lt(sum, fit->size), 1, ~0u));

	IR_WHILE (k, ir_ne(sum, fit->size)) {
		move_cell(fit, step);
		ir_add_to(k, sum, step);
	}

	/* One prefix sum serves both rows, in the two halves of a word. */
	ir_val both = ir_mad(fit->shares[1], 1 << 16, fit->shares[0]);
	ir_val ends = warp_prefix_sum(k, both);
	ir_val first_row = ir_shuffle(k, ends, IR_LANES - 1);
	ir_val firsts = ir_mad(first_row, 1 << 16, ir_sub(ends, both));

	fit->firsts[0] = ir_let(k, "first", ir_and(firsts, 0xffff));
	fit->firsts[1] = ir_let(k, "first", ir_shr(firsts, 16));
}

ir_val take_ticket(struct ir *k, ir_val queues, ir_val key)
{
	ir_val lane = ir_lane(k);
	ir_val waiting = ir_add(key, SPARE_PEERS);

	ir_atomic_or(k, queues, waiting, ir_shl(1, lane));
	ir_barrier(k);

	ir_val peers = ir_let(k, "peers", ir_at(queues, waiting));
	ir_val ticket = ir_let(
		k, "ticket",
		ir_add(ir_at(queues, key),
		       ir_popcount(ir_shl(peers, ir_sub(IR_LANES, lane)))));

	ir_barrier(k);
	IR_IF (k, ir_eq(ir_shr(peers, lane), 1)) {
		ir_set(k, ir_at(queues, key), ir_add(ticket, 1));
		ir_set(k, ir_at(queues, waiting), 0);
	}
	ir_barrier(k);
	return ticket;
}

/* The last symbol whose share starts at or before `place`. */
static ir_val find_owner(struct ir *k, ir_val spare, ir_val place)
{
	ir_val owner = ir_let(k, "owner", 0);

	for (uint32_t step = FSE_SYMBOLS / 2; step; step /= 2) {
		ir_val first = ir_at(spare, ir_add(owner, SPARE_FIRSTS + step));

		owner = ir_let(k, "owner",
			       ir_select(ir_le(first, place),
					 ir_add(owner, step), owner));
	}
	return owner;
}

/*
 * The format deals place i of the shares to cell i * step. Multiplying by the
 * inverse of the step leads from a cell back to its place, so the warp can take
 * the cells in rising order.
 */
static void spread_cells(const struct fit *fit, const struct fse_tables *tables,
			 ir_val first_state)
{
	struct ir *k = fit->k;
	ir_val step = ir_add(ir_shr(ir_mul(fit->size, 5), 3), 3);
	ir_val inverse = step;

	/* An odd number inverts itself in 3 bits, and a round doubles that. */
	for (unsigned bits = 3; bits < FSE_LOG_MAX; bits *= 2)
		inverse = ir_mul(inverse, ir_sub(2, ir_mul(step, inverse)));
	inverse = ir_let(k, "inverse", inverse);

	IR_FOR (k, row, 0, fit->size, IR_LANES) {
		ir_val cell = ir_let(k, "cell", ir_add(row, ir_lane(k)));
		ir_val place =
			ir_and(ir_mul(cell, inverse), ir_sub(fit->size, 1));
		ir_val owner = find_owner(k, tables->spare, place);
		ir_val index = take_ticket(k, tables->spare, owner);

		ir_set(k,
		       ir_half_at(tables->states, ir_add(first_state, index)),
		       ir_add(fit->size, cell));
	}
}

static ir_val symbol_word(const struct fit *fit, unsigned row,
			  ir_val first_state)
{
	ir_val share = fit->shares[row];
	/* A state below the share shifted by this many writes one bit fewer. */
	ir_val bits = ir_sub(fit->log, highest_bit(share));
	ir_val upper =
		ir_sub(ir_shl(bits, BITS_SHIFT - 16), ir_shl(share, bits));
	ir_val lower = ir_sub(ir_add(first_state, fit->firsts[row]), share);

	return ir_mad(upper, 1 << 16, ir_add(lower, INDEX_BIAS));
}

/*
 * Each symbol writes its own part of the description. In a row of zero shares,
 * the first writes its share, and each third one after it writes a count of 3.
 * The symbol that ends the row writes the rest of the count before its share.
 */
static void describe_row(const struct fit *fit, unsigned row, ir_val zeros,
			 const struct bit_writer *out)
{
	ir_val share = fit->shares[row], unused = ir_eq(share, 0);
	ir_val limit = ir_add(ir_sub(fit->size, fit->firsts[row]), 1);
	ir_val is_needed = ir_gt(limit, 1);
	ir_val rest = ir_rem(ir_add(zeros, 2), 3);
	ir_val has_count = ir_both(ir_ne(zeros, 0),
				   ir_either(ir_not(unused), ir_eq(rest, 2)));
	ir_val has_share = ir_either(ir_not(unused), ir_eq(zeros, 0));
	ir_val bits = highest_bit(limit), half = ir_shl(1, bits);
	ir_val short_values = ir_sub(ir_mad(half, 2, ~0u), limit);
	ir_val value = ir_add(share, 1);
	struct bit_field field = { 0 };

	field_append(&field, ir_select(unused, 3, rest),
		     ir_select(ir_both(is_needed, has_count), 2, 0), 2);
	bits = ir_select(ir_lt(value, short_values), bits, ir_add(bits, 1));
	field_append(&field,
		     ir_select(ir_lt(value, half), value,
			       ir_add(value, short_values)),
		     ir_select(ir_both(is_needed, has_share), bits, 0),
		     FSE_LOG_MAX + 1);
	bits_add_each(out, &field);
}

static void describe(const struct fit *fit, const struct bit_writer *out)
{
	struct ir *k = fit->k;
	ir_val low = ir_ballot(k, ir_ne(fit->shares[0], 0));
	ir_val high = ir_ballot(k, ir_ne(fit->shares[1], 0));

	IR_IF (k, ir_eq(fit->log, 0)) {
		bits_add(out,
			 ir_select(ir_ne(low, 0), highest_bit(low),
				   ir_add(highest_bit(high), IR_LANES)),
			 IR_V(8));
	}
	IR_ELSE (k) {
		/* Bit 31 of each is set if the symbol before ours is used. */
		ir_val lane = ir_lane(k);
		ir_val before_low = ir_funnel(0, low, lane);
		ir_val before_high = ir_funnel(0, high, lane);

		bits_add(out, ir_sub(fit->log, FSE_LOG_MIN), IR_V(4));
		describe_row(fit, 0, ir_min(ir_clz(before_low), lane), out);
		describe_row(fit, 1,
			     ir_select(ir_ne(before_high, 0),
				       ir_clz(before_high),
				       ir_add(lane, ir_clz(low))),
			     out);
		bits_pad(out);
	}
}

ir_val fse_fit(const struct fse_tables *tables, ir_val table, ir_val log_max,
	       const struct bit_writer *out)
{
	struct ir *k = tables->k;
	struct fit fit = { .k = k };
	ir_val first_state = ir_mul(table, FSE_TABLE_STATES);
	ir_val words[FSE_ROWS];

	ir_barrier(k);
	for (unsigned r = 0; r < FSE_ROWS; r++) {
		words[r] = ir_at(tables->symbols,
				 ir_mad(table, FSE_SYMBOLS, symbol_of(k, r)));
		fit.counts[r] = ir_let(k, "count", words[r]);
	}

	ir_val total = sum_of_rows(k, fit.counts);

	fit.log = choose_log(&fit, total, log_max);
	fit.size = ir_let(k, "size", ir_shl(1, fit.log));
	share_cells(&fit, total);
	for (unsigned r = 0; r < FSE_ROWS; r++) {
		ir_val symbol = symbol_of(k, r);

		ir_set(k, words[r], symbol_word(&fit, r, first_state));
		ir_set(k, ir_at(tables->spare, symbol), fit.firsts[r]);
		ir_set(k, ir_at(tables->spare, ir_add(symbol, SPARE_PEERS)), 0);
		ir_set(k, ir_at(tables->spare, ir_add(symbol, SPARE_FIRSTS)),
		       fit.firsts[r]);
	}
	ir_barrier(k);
	spread_cells(&fit, tables, first_state);
	describe(&fit, out);
	ir_barrier(k);
	return fit.log;
}

ir_val fse_first_state(ir_val log)
{
	return ir_sub(ir_shl(2, log), 1);
}

static ir_val word_of(const struct fse_tables *tables, unsigned table,
		      ir_val symbol)
{
	return ir_at(tables->symbols, ir_add(symbol, table * FSE_SYMBOLS));
}

ir_val fse_bits(const struct fse_tables *tables, unsigned table, ir_val state,
		ir_val symbol)
{
	return ir_shr(ir_mad(state, 1 << 16, word_of(tables, table, symbol)),
		      BITS_SHIFT);
}

ir_val fse_step(const struct fse_tables *tables, unsigned table, ir_val state,
		ir_val symbol)
{
	ir_val kept = ir_shr(state, fse_bits(tables, table, state, symbol));
	ir_val lower = ir_and(word_of(tables, table, symbol), 0xffff);

	return ir_half_at(tables->states,
			  ir_sub(ir_add(kept, lower), INDEX_BIAS));
}
