/* kernel_NAME() builds the entry NAME of ptxgen/abi.h. */
#ifndef PTXGEN_KERNELS_KERNELS_H
#define PTXGEN_KERNELS_KERNELS_H

#include "ptxgen/abi.h"
#include "ptxgen/ir.h"

#define KERNEL_BUILDER(name, stage, codec, grid)                               \
	void kernel_##name(struct ir *k);
KERNEL_LIST(KERNEL_BUILDER)
#undef KERNEL_BUILDER

#endif
