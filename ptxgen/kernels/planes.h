/*
 * Turns numbers into bit planes and back. A lane transposes its own strip in
 * registers, and the planes are put together in a tile
 * (ptxgen/kernels/strip.h). `numbers` has STRIP_BYTES / width entries. Neither
 * function has a barrier.
 */
#ifndef PTXGEN_KERNELS_PLANES_H
#define PTXGEN_KERNELS_PLANES_H

#include "ptxgen/kernels/number.h"
#include "ptxgen/kernels/strip.h"

enum {
	STRIP_NUMBERS_MAX = STRIP_BYTES / 2,
	/*
	 * This many registers hold a transposition, and still let 24 warps
	 * share a multiprocessor.
	 */
	PLANES_REGISTERS = 80,
};

void planes_store(struct ir *k, ir_val tile, const struct number *numbers,
		  unsigned width);
void planes_load(struct ir *k, ir_val tile, struct number *numbers,
		 unsigned width);

#endif
