/*
 * Runs the zstd kernels on the device that the test is linked with. Call
 * device_open() first. A failure here fails the running test.
 */
#ifndef TESTS_KERNELS_RUNS_H
#define TESTS_KERNELS_RUNS_H

#include "tests/kernels/batch.h"

/* The host's copy of the buffers of ptxgen/zstd_abi.h. It starts zeroed. */
struct runs {
	uint32_t count;
	struct kernel_run *table;
	uint8_t *plain;
	struct kernel_run_scratch *scratch;
	uint8_t *packed;
	struct gpusim_counters cost[KERNEL_COUNT]; /* zero on a real GPU */
};

/* Appends a run. Whatever the host need not set is filled with junk. */
void runs_add(struct runs *runs, const uint8_t *plain,
	      const struct zstd_plan *plan);

/* Appends up to `count` full runs of one block, from all over a tree. */
void runs_add_tree(struct runs *runs, const char *path, size_t count,
		   uint32_t depth);

/*
 * Launches the kernels from `first` to `last`, and fetches every buffer. If
 * `first` is not the first of the stage, the caller provides `scratch`.
 */
void runs_launch(struct runs *runs, enum kernel_id first, enum kernel_id last);

static inline uint8_t *runs_plain(const struct runs *runs, size_t i)
{
	return runs->plain + i * ZSTD_RUN_BYTES_MAX;
}

/* Leaves it empty and ready for use. */
void runs_free(struct runs *runs);

#endif
