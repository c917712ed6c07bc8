/* Huffman codes on a warp, as cpu_ref/zstd_literals.c defines them. */
#ifndef PTXGEN_KERNELS_ZSTD_HUFFMAN_H
#define PTXGEN_KERNELS_ZSTD_HUFFMAN_H

#include "cpu_ref/zstd_format.h"
#include "ptxgen/kernels/bits.h"

enum {
	HUFFMAN_ROWS = HUFFMAN_SYMBOLS / IR_LANES,
	HUFFMAN_CODE_SHIFT = 8,
};

struct huffman {
	ir_val total_bits; /* of all the symbols that were counted */
	ir_val has_tree;   /* false if the format cannot describe the code */
};

/*
 * `table` is a shared region with a word for each symbol. It holds the counts,
 * `used` of which are above 0, and `used` is at least 2. Each is replaced by
 * the symbol's code << HUFFMAN_CODE_SHIFT | the code's length. The tree goes to
 * `out`, where nothing but zeros has been written yet.
 */
struct huffman huffman_fit(struct ir *k, ir_val table, ir_val used,
			   const struct bit_writer *out);

#endif
