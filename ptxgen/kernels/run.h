/* The device's side of ptxgen/zstd_abi.h: a warp's run, and its memory. */
#ifndef PTXGEN_KERNELS_RUN_H
#define PTXGEN_KERNELS_RUN_H

#include <stddef.h>

#include "ptxgen/kernels/kernels.h"

struct run_job {
	struct ir *k;
	ir_val runs, plain, scratch, packed, count;
	ir_val lane;
	ir_val index; /* of this warp's run; may be `count` or more */
	ir_val part;  /* this warp's number among those of its run */
};

/*
 * Declares the parameters that every kernel has. `warps` is the number that
 * the kernel's grid has for each run.
 */
struct run_job run_job_begin(struct ir *k, uint32_t warps);

/* A field of struct kernel_run, to read or to ir_set(). */
#define RUN_FIELD(job, field) RUN_FIELD_OF(job, (job)->index, field)
#define RUN_FIELD_OF(job, index, field)                                        \
	ir_at((job)->runs,                                                     \
	      ir_add(ir_mul(index, sizeof(struct kernel_run) / 4),             \
		     offsetof(struct kernel_run, field) / 4))

/*
 * The index in `scratch` at which a member of this run's struct
 * kernel_run_scratch starts, counted in elements of `bytes`.
 */
#define RUN_SCRATCH(job, member, bytes)                                        \
	ir_mad((job)->index, sizeof(struct kernel_run_scratch) / (bytes),      \
	       offsetof(struct kernel_run_scratch, member) / (bytes))

/* The plan's block_ends[block]. */
ir_val run_block_end(const struct run_job *job, ir_val block);

/* The size of the run. */
ir_val run_bytes(const struct run_job *job);

#endif
