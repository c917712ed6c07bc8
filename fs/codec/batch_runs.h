/* What the functions of batch.h do with a batch of solid runs. */
#ifndef FS_CODEC_BATCH_RUNS_H
#define FS_CODEC_BATCH_RUNS_H

#include "fs/codec/batch.h"

void batch_runs_on_cpu(struct batch *batch);
void batch_runs_stage(struct batch *batch, struct gpu_slot *slot);
int batch_runs_collect(struct batch *batch, const struct gpu_slot *slot,
		       struct why *why);

#endif
