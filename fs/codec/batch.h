/*
 * One batch of pages, and the two ways to run it: on this thread, or through a
 * slot of the helper process. Whatever comes from a slot is checked (C2).
 */
#ifndef FS_CODEC_BATCH_H
#define FS_CODEC_BATCH_H

#include "fs/codec/codec.h"
#include "gpu/protocol.h"

struct batch {
	enum gpu_direction direction;
	size_t count; /* 1 to GPU_SLOT_PAGES */

	struct encode_page *encode;
	uint32_t codecs; /* GPU_CODECS_ALL, or one GPU_CODEC_BIT() */
	uint8_t *out;
	size_t out_bytes; /* a result */

	struct decode_page *decode;
	size_t damaged; /* a result: pages that the CPU had to judge */
};

void batch_run_on_cpu(struct batch *batch);

/* What the encoding kernels among `codecs` are told about a page. */
struct kernel_page batch_describe(const struct encode_page *page,
				  uint32_t codecs);

struct gpu_job batch_stage(const struct batch *batch, struct gpu_slot *slot);

/*
 * Checks the answer in `slot`, and copies it to the batch. -EBADMSG means that
 * it was wrong. The results are then undefined, and the inputs are intact.
 */
int batch_collect(struct batch *batch, const struct gpu_slot *slot,
		  struct why *why);

#endif
