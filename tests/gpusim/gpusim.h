/*
 * What the simulated libcuda.so.1 offers to tests besides the Driver API.
 * Link with gpusim_dep, or look the names up with dlsym(). The environment
 * variables are listed in docs/kernels.md.
 */
#ifndef TESTS_GPUSIM_GPUSIM_H
#define TESTS_GPUSIM_GPUSIM_H

#include <stdint.h>

/* Totals over the launches that have run, which happens when one waits. */
struct gpusim_counters {
	uint64_t launches;
	uint64_t warps;
	uint64_t instructions;	    /* one for each issue, whatever the lanes */
	uint64_t lone_instructions; /* those that only one lane reached */
	uint64_t shared_accesses;   /* warp instructions on shared memory */
	uint64_t bank_conflicts;    /* extra passes that those needed */
	uint64_t global_accesses;
	uint64_t unwritten_bytes_copied; /* device bytes nothing had set */
};

#pragma GCC visibility push(default)

void gpusim_counters(struct gpusim_counters *out);
void gpusim_reset_counters(void);

/*
 * Of the two ways out of each conditional branch in a CUfunction, how many
 * exist and how many some lane has taken since the module was loaded.
 */
void gpusim_branch_coverage(void *function, unsigned *taken_out,
			    unsigned *total_out);

/* Why the last launch, copy or module load failed; "" if none has. */
const char *gpusim_last_fault(void);

/*
 * Stands in for a new process: forgets a sticky error, frees device memory and
 * streams, and leaves the next cuInit() to read the environment again.
 */
void gpusim_reset(void);

#pragma GCC visibility pop

#endif
