/*
 * FSE tables on a warp, as cpu_ref/zstd_fse.c defines them. Each lane looks
 * after two symbols: its own number, and that plus 32.
 */
#ifndef PTXGEN_KERNELS_ZSTD_FSE_H
#define PTXGEN_KERNELS_ZSTD_FSE_H

#include "cpu_ref/zstd_format.h"
#include "ptxgen/kernels/bits.h"

enum {
	FSE_ROWS = FSE_SYMBOLS / IR_LANES,
	FSE_TABLE_STATES = 1 << FSE_LOG_MAX,
	FSE_SPARE_BYTES = 3 * FSE_SYMBOLS * 4,
};

/* Shared regions for one table or more. */
struct fse_tables {
	struct ir *k;
	/*
	 * FSE_SYMBOLS words for each table. The caller puts the symbols' counts
	 * there, and fse_fit() replaces them with what fse_step() needs.
	 */
	ir_val symbols;
	/* Half-words. Each table starts FSE_TABLE_STATES after the last. */
	ir_val states;
	/* FSE_SPARE_BYTES that only fse_fit() uses. */
	ir_val spare;
};

/*
 * Builds table number `table`, and writes its description to `out`. Returns the
 * log of its size, which is 0 if only one symbol occurs. It starts and ends
 * with a barrier.
 */
ir_val fse_fit(const struct fse_tables *tables, ir_val table, ir_val log_max,
	       const struct bit_writer *out);

/* The state to code the last symbol from. That step's bits are not written. */
ir_val fse_first_state(ir_val log);

/* How many low bits of `state` are written to code `symbol`. */
ir_val fse_bits(const struct fse_tables *tables, unsigned table, ir_val state,
		ir_val symbol);

/* The state after that. */
ir_val fse_step(const struct fse_tables *tables, unsigned table, ir_val state,
		ir_val symbol);

/*
 * Does what `next[key]++` would do if the lanes ran it in turn. `queues` holds
 * next[FSE_SYMBOLS] and then as many zeros. It ends with a barrier.
 */
ir_val take_ticket(struct ir *k, ir_val queues, ir_val key);

#endif
