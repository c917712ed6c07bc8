/*
 * What a host must know to run the kernels that encode solid runs as zstd
 * frames. They take the same kinds of parameters as those of ptxgen/abi.h:
 *   runs     struct kernel_run[count]
 *   plain    count * ZSTD_RUN_BYTES_MAX; run i is at i * ZSTD_RUN_BYTES_MAX
 *   scratch  struct kernel_run_scratch[count]; the host never touches it
 *   packed   count * KERNEL_FRAME_ROOM; run i's frame is at runs[i].offset
 *   count    32 bits, 1 to KERNEL_RUNS_MAX
 *   flags    32 bits, 0
 *
 * To encode, fill `plain`, set each run's plan and filter, and launch the stage
 * RUNS in order. The kernels ignore what follows a run in `plain`, but read up
 * to the next multiple of 4 bytes. They trust the plan and the filter. A frame
 * holds the run after its filter, and may be larger than the run.
 */
#ifndef PTXGEN_ZSTD_ABI_H
#define PTXGEN_ZSTD_ABI_H

#include <stdint.h>

#include "cpu_ref/zstd_parse.h"

enum {
	KERNEL_RUNS_MAX = 1024,
	/* A frame of raw blocks fits, with its headers. */
	KERNEL_FRAME_ROOM = ZSTD_RUN_BYTES_MAX + 256,
	KERNEL_TEXT_PADDING = 512,
	/* The most segments in a run. Each block may end with a short one. */
	KERNEL_RUN_SEGMENTS = ZSTD_RUN_BYTES_MAX / ZSTD_SEGMENT_BYTES +
			      ZSTD_RUN_BLOCKS_MAX - 1,
};

struct kernel_run {
	/* The host sets these. */
	struct zstd_plan plan;
	uint32_t filter; /* as in cpu_ref/filter.h */
	/* The kernels set these. */
	uint32_t frame_bytes;
	uint32_t offset; /* a multiple of 16; frames lie in order from 0 */
	uint32_t unused[2];
};

/* Every member starts at a multiple of 16 bytes. */
struct kernel_run_scratch {
	/* The run after its filter, then KERNEL_TEXT_PADDING zeros. */
	uint8_t text[ZSTD_RUN_BYTES_MAX + KERNEL_TEXT_PADDING];
	/*
	 * What zstd_ref_parse() gives. Whatever no block owns is unwritten,
	 * except that zeros follow each block's literals up to a multiple of
	 * ZSTD_LITERALS_ALIGN.
	 */
	struct zstd_parse parse;
	/* The front half's own, and then the back half's. */
	uint32_t work[(640 << 10) / 4];
};

/* The end of KERNEL_LIST in ptxgen/abi.h. */
#define RUN_KERNEL_LIST(X)                                                     \
	X(zstd_filter, RUNS, ZSTD, WARP_PER_SEGMENT)                           \
	X(zstd_link, RUNS, ZSTD, WARP_PER_RUN)                                 \
	X(zstd_match, RUNS, ZSTD, WARP_PER_SEGMENT)                            \
	X(zstd_match_deep, RUNS, ZSTD, WARP_PER_SEGMENT)                       \
	X(zstd_gather, RUNS, ZSTD, WARP_PER_SEGMENT)                           \
	X(zstd_sequences, RUNS, ZSTD, WARP_PER_BLOCK)                          \
	X(zstd_literals, RUNS, ZSTD, WARP_PER_BLOCK)                           \
	X(zstd_measure, RUNS, ZSTD, WARP_PER_RUN)                              \
	X(zstd_frame, RUNS, ZSTD, WARP_PER_RUN)

#endif
