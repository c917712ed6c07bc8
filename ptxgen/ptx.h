/* Writes kernels as PTX 6.3 for sm_75, which later GPUs accept too. */
#ifndef PTXGEN_PTX_H
#define PTXGEN_PTX_H

#include <stdio.h>

#include "ptxgen/ir.h"

/* Starts a module. */
void ptx_write_header(FILE *out);

/*
 * Adds a kernel that passed ir_finish(), for blocks of KERNEL_BLOCK_THREADS.
 * Returns 0 or -ENOMEM. Write errors stay in `out`.
 */
int ptx_write_kernel(FILE *out, const struct ir *k);

#endif
