/*
 * One batch of pages or runs, and the two ways to run it: on this thread, or
 * through a slot of the helper process. Whatever comes from a slot is checked
 * (C2).
 */
#ifndef FS_CODEC_BATCH_H
#define FS_CODEC_BATCH_H

#include "cpu_ref/zstd_level.h"
#include "fs/codec/codec.h"
#include "gpu/protocol.h"

struct batch {
	enum gpu_direction direction;
	size_t count;	   /* 1 to GPU_SLOT_PAGES, or to GPU_SLOT_RUNS */
	uint64_t features; /* the incompatible ones that encoding may use */

	struct encode_page *encode;
	uint32_t codecs; /* GPU_CODECS_ALL, or one GPU_CODEC_BIT() */
	uint8_t *out;
	size_t out_bytes; /* a result */

	struct decode_page *decode;
	size_t damaged; /* a result: pages that the CPU had to judge */

	struct encode_run *runs;
	int level;
	uint8_t filters[GPU_SLOT_RUNS]; /* what the device was told to apply */
};

/*
 * Batches of one class take about the same time for each page. The classes are
 * GPU_ENCODE, GPU_DECODE, and solid runs at each level that suits a device.
 */
enum { BATCH_CLASSES = GPU_ENCODE_RUNS + ZSTD_KERNEL_LEVEL_MAX + 1 };

static inline unsigned batch_class_of_level(int level)
{
	return GPU_ENCODE_RUNS + level;
}

unsigned batch_class(const struct batch *batch);

/* How much work it is. For runs, this counts their bytes in whole pages. */
size_t batch_size_in_pages(const struct batch *batch);

/* Whether the kernels can match libzstd at this level. */
bool batch_level_suits_device(int level);

void batch_run_on_cpu(struct batch *batch);

/* What the encoding kernels among `codecs` are told about a page. */
struct kernel_page batch_describe(const struct encode_page *page,
				  uint32_t codecs);

/* What the kernels are told about a run. This also chooses its filter. */
struct kernel_run batch_describe_run(struct batch *batch, size_t index);

/*
 * Copies the frame that `entry` locates in `frames` to the run, unchecked. It
 * sets the run's error to -EIO if there can be no such frame.
 */
void batch_take_frame(struct encode_run *run, uint8_t filter,
		      struct kernel_run entry, const uint8_t *frames,
		      size_t frames_bytes);

struct gpu_job batch_stage(struct batch *batch, struct gpu_slot *slot);

/*
 * Checks the answer in `slot`, and copies it to the batch. -EBADMSG means that
 * it was wrong. The results are then undefined, and the inputs are intact.
 */
int batch_collect(struct batch *batch, const struct gpu_slot *slot,
		  struct why *why);

#endif
