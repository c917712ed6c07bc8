/*
 * Writes kernels as WGSL within WebGPU's default limits and features. A warp is
 * a workgroup of 32, whatever the width of the hardware's subgroups.
 */
#ifndef PTXGEN_WGSL_H
#define PTXGEN_WGSL_H

#include <stdio.h>

#include "ptxgen/ir.h"

/* Starts a module. */
void wgsl_write_header(FILE *out);

/*
 * Adds a kernel that passed ir_finish(). Its buffers are the first bindings of
 * group 0, and the next is a uniform struct of its other parameters.
 * Returns 0 or -ENOMEM. Write errors stay in `out`.
 */
int wgsl_write_kernel(FILE *out, const struct ir *k);

#endif
