/* What the files of this folder share. */
#ifndef FS_BENCH_TIMING_H
#define FS_BENCH_TIMING_H

#include "fs/bench/bench.h"
#include "gpu/pipeline.h"

struct bench_device {
	struct backend_device *device;
	struct pipeline pipeline;
	size_t capacity_pages;
	struct kernel_page *table;
};

/* Plain bytes over the median pass, in units of 10^9 a second. */
double bench_rate(double plain_bytes, struct bench_passes *passes);

/* Does items `first` up to `first + count`. */
typedef void bench_step_fn(void *context, size_t first, size_t count);

/* Threads take `batch` items at a time, until `count` are done. */
struct bench_split {
	unsigned threads;
	size_t count, batch;
};

struct bench_passes bench_time_threads(struct bench_split split,
				       bench_step_fn *step, void *context);

/* Kernels to time. `codecs` and `count` are as for pipeline_stage(). */
struct bench_launch {
	enum kernel_stage stage;
	uint32_t codecs, count;
	const void *table;
	size_t table_bytes;
};

int bench_time_kernels(const struct pipeline *pipeline,
		       struct bench_launch launch, struct bench_passes *passes,
		       struct why *why);

#endif
