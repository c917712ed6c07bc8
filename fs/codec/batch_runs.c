/*
 * Batches of solid runs. The device has no zstd decoder, and one of ours would
 * not prove that libzstd accepts a frame. So the host decodes every frame, and
 * compares it with the run (C2).
 */
#include "fs/codec/batch_runs.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cpu_ref/filtered.h"
#include "cpu_ref/zstd_level.h"

static bool kernels_may_write(const struct batch *batch, enum run_kind kind)
{
	const struct encoding *encoding = encoding_find(kind, CODEC_ZSTD);

	return encoding->kernels & KERNELS_ENCODE &&
	       encoding_is_allowed(encoding, batch->features);
}

bool batch_level_suits_device(int level)
{
	return zstd_depth_for_level(level) != 0;
}

void batch_runs_on_cpu(struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		struct encode_run *run = &batch->runs[i];

		run->level = batch->level;
		run->err = solid_encode_best(run->plain, run->plain_bytes,
					     batch->level, batch->features,
					     run->out, &run->result);
	}
}

struct kernel_run batch_describe_run(struct batch *batch, size_t index)
{
	const struct encode_run *run = &batch->runs[index];
	uint8_t filter = kernels_may_write(batch, RUN_FILTERED)
				 ? filtered_choose(run->plain, run->plain_bytes)
				 : FILTER_NONE;
	uint32_t columns = filter_width(filter);
	struct kernel_run entry = {
		.plan = { .depth = zstd_depth_for_level(batch->level),
			  .block_count = columns },
		.filter = filter,
	};

	for (uint32_t i = 1; i < columns; i++)
		entry.plan.block_ends[i - 1] =
			i * filter_words(filter, run->plain_bytes);
	entry.plan.block_ends[columns - 1] = run->plain_bytes;
	batch->filters[index] = filter;
	return entry;
}

void batch_runs_stage(struct batch *batch, struct gpu_slot *slot)
{
	for (size_t i = 0; i < batch->count; i++) {
		slot->runs[i] = batch_describe_run(batch, i);
		memcpy(slot->bytes + i * RUN_BYTES, batch->runs[i].plain,
		       batch->runs[i].plain_bytes);
	}
}

void batch_take_frame(struct encode_run *run, uint8_t filter,
		      struct kernel_run entry, const uint8_t *frames,
		      size_t frames_bytes)
{
	size_t header_bytes = filter ? FILTERED_HEADER_BYTES : 0;

	run->result = (struct solid_result){ filter ? RUN_FILTERED : RUN_SOLID,
					     header_bytes + entry.frame_bytes };
	if (!entry.frame_bytes || entry.frame_bytes > KERNEL_FRAME_ROOM ||
	    entry.offset > frames_bytes - entry.frame_bytes) {
		run->err = -EIO;
	} else if (run->result.size > run->plain_bytes) {
		run->err = -ENOSPC;
	} else {
		run->err = 0;
		memcpy(run->out, &filter, header_bytes);
		memcpy(run->out + header_bytes, frames + entry.offset,
		       entry.frame_bytes);
	}
}

/* Returns 0, -ENOMEM, or -EIO unless the frame gives back the run. */
static int check_frame(const struct encode_run *run)
{
	const struct encoding *encoding =
		encoding_find(run->result.kind, CODEC_ZSTD);
	uint8_t *decoded = malloc(run->plain_bytes);

	if (!decoded)
		return -ENOMEM;

	int err = encoding->decode_solid(run->out, run->result.size, decoded,
					 run->plain_bytes);
	if (!err && memcmp(decoded, run->plain, run->plain_bytes) != 0)
		err = -EIO;
	free(decoded);
	return err;
}

int batch_runs_collect(struct batch *batch, const struct gpu_slot *slot,
		       struct why *why)
{
	for (size_t i = 0; i < batch->count; i++) {
		struct encode_run *run = &batch->runs[i];
		struct kernel_run entry = slot->runs[i];

		/* The helper can still change the entry, so it is read only
		 * once (L3). */
		atomic_signal_fence(memory_order_seq_cst);
		batch_take_frame(run, batch->filters[i], entry, slot->bytes,
				 sizeof(slot->bytes));
		run->err = run->err ?: check_frame(run);
		if (run->err == -EIO)
			return why_set(why, -EBADMSG,
				       "wrong result: a frame does not decode "
				       "to its run");
		run->level =
			zstd_level_of_depth(zstd_depth_for_level(batch->level));
	}
	return 0;
}
