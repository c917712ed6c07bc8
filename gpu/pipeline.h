/* The kernels of ptxgen/abi.h in their order, on any backend. */
#ifndef GPU_PIPELINE_H
#define GPU_PIPELINE_H

#include "gpu/backend.h"
#include "gpu/protocol.h"

struct pipeline {
	const struct backend *backend;
	struct backend_stream *stream;
};

/* Queues the kernels of one stage that `codecs` calls for. */
void pipeline_stage(const struct pipeline *pipeline, enum kernel_stage stage,
		    uint32_t codecs, uint32_t count, uint32_t flags);

/* Queues the kernels that encode `count` solid runs. */
void pipeline_launch_runs(const struct pipeline *pipeline, uint32_t count);

/*
 * Waits for those, and downloads their table and frames. `frames` holds `count`
 * times KERNEL_FRAME_ROOM.
 */
int pipeline_fetch_frames(const struct pipeline *pipeline, uint32_t count,
			  struct kernel_run *runs, uint8_t *frames,
			  struct why *why);

/* Takes the job from `slot` to the device, and the answer back. Blocks. */
int pipeline_run(const struct pipeline *pipeline, const struct gpu_job *job,
		 struct gpu_slot *slot, struct why *why);

#endif
