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

/* Takes the job from `slot` to the device, and the answer back. Blocks. */
int pipeline_run(const struct pipeline *pipeline, const struct gpu_job *job,
		 struct gpu_slot *slot, struct why *why);

#endif
