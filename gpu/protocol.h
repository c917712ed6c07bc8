/*
 * What passes between a process and its GPU helper. Both are the same build.
 *
 * The helper starts with a control socket, the shared memory of its slots, and
 * a socket for each slot. It reads one gpu_order and answers with one
 * gpu_greeting. Then each gpu_job on a slot's socket gets one gpu_reply. It
 * exits when the control socket closes.
 */
#ifndef GPU_PROTOCOL_H
#define GPU_PROTOCOL_H

#include <stdalign.h>

#include "base/log.h"
#include "gpu/info.h"
#include "ptxgen/abi.h"

#define GPU_HELPER_ARGUMENT "--gpu-helper"

enum { GPU_FD_CONTROL = 3, GPU_FD_MEMORY, GPU_FD_FIRST_SLOT };

enum {
	GPU_SLOTS_MAX = 12,
	GPU_SLOT_PAGES = 1024,
	GPU_SLOT_RUNS = GPU_SLOT_PAGES / RUN_PAGES
};

/* Values of gpu_order.device that name no index. */
enum {
	GPU_BEST = -1,	/* hardware if there is any */
	GPU_SPARE = -2, /* as accel=auto: only one that its owner can spare */
};

struct gpu_order {
	uint32_t api; /* enum gpu_api */
	int32_t device;
	uint32_t slots; /* 0 only lists the devices */
};

struct gpu_reply {
	int32_t err;
	struct why why;
};

struct gpu_greeting {
	struct gpu_reply reply;
	uint32_t opened; /* an index into `list` */
	struct gpu_list list;
};

enum gpu_direction {
	GPU_ENCODE,
	GPU_DECODE,
	GPU_ENCODE_RUNS, /* solid runs, which only the CPU decodes */
	GPU_DIRECTION_COUNT
};

#define GPU_CODEC_BIT(codec) (1u << (codec))
#define GPU_CODECS_ALL (GPU_CODEC_BIT(CODEC_COUNT) - 1)

struct gpu_job {
	uint32_t direction;    /* enum gpu_direction */
	uint32_t count;	       /* of pages, or of runs */
	uint32_t codecs;       /* GPU_CODEC_BIT() of those to run */
	uint32_t packed_bytes; /* of the input, when decoding */
};

/*
 * One batch in shared memory. The helper overwrites the input with its output.
 */
struct gpu_slot {
	/* Frames that did not shrink need more room than their pages. */
	alignas(PAGE_BYTES) uint8_t bytes[GPU_SLOT_RUNS * KERNEL_FRAME_ROOM];
	union {
		struct kernel_page pages[GPU_SLOT_PAGES];
		struct kernel_run runs[GPU_SLOT_RUNS];
	};
};

#endif
