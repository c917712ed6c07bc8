/*
 * What the kernels of the zstd match finder share: the segment that a warp
 * works on, and their use of the scratch's `work`.
 */
#ifndef PTXGEN_KERNELS_SEGMENT_H
#define PTXGEN_KERNELS_SEGMENT_H

#include "cpu_ref/zstd_search.h"
#include "ptxgen/kernels/run.h"

struct segment_summary {
	uint32_t counts;    /* its sequences << 16 | its literals */
	uint32_t match_end; /* of its last match, or 0 if it has none */
};

struct match_work {
	uint16_t links[ZSTD_RUN_BYTES_MAX + KERNEL_TEXT_PADDING];
	struct segment_summary summaries[KERNEL_RUN_SEGMENTS];
	/*
	 * A segment's sequences are at zstd_first_sequence() of its start. The
	 * first one counts only the literals within the segment.
	 */
	struct zstd_sequence sequences[ZSTD_SEQUENCES_MAX];
};

/* Like RUN_SCRATCH(), for a member of struct match_work. */
#define MATCH_WORK(job, member, bytes)                                         \
	ir_add(RUN_SCRATCH(job, work, bytes),                                  \
	       offsetof(struct match_work, member) / (bytes))

/* Positions count bytes from the start of the run. All these are uniform. */
struct segment {
	ir_val exists; /* the rest means nothing unless this is true */
	ir_val block, block_start, block_end;
	ir_val rank; /* how many segments of the block come before it */
	ir_val start, end;
};

/* Finds the segment whose number in its run is job->part. */
struct segment segment_find(const struct run_job *job);

/*
 * The index of the first word of the segment's sequences in struct match_work.
 */
ir_val segment_sequences(const struct run_job *job, const struct segment *s);

#endif
