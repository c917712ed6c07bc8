/*
 * What the kernels that code a run's blocks share. zstd_sequences and
 * zstd_literals each write one section of every block to the run's scratch
 * memory. zstd_measure then chooses each block's form, and zstd_frame copies
 * the pieces into place. cpu_ref/zstd_frame.h defines the result.
 */
#ifndef PTXGEN_KERNELS_ZSTD_BLOCK_H
#define PTXGEN_KERNELS_ZSTD_BLOCK_H

#include "cpu_ref/zstd_format.h"
#include "ptxgen/kernels/bits.h"
#include "ptxgen/kernels/run.h"

struct block_sizes {
	/* The literals section is `coded_literals` bytes and then these. */
	uint32_t coded_literals;
	uint32_t copied_literals;
	uint32_t sequences;
	uint32_t form; /* enum zstd_form */
};

enum {
	/*
	 * A section has as much room as its block, and nearly this much more.
	 * If it overflows, the block is stored raw.
	 */
	SECTION_SPARE_BYTES = 16,
	SECTIONS_BYTES =
		ZSTD_RUN_BYTES_MAX + ZSTD_RUN_BLOCKS_MAX * SECTION_SPARE_BYTES,
	/* This lets each block's chain be aligned and padded to vectors. */
	CHAIN_SPARE_WORDS = 8,
	CHAINS_WORDS = (ZSTD_SEQUENCES_MAX + 3) / 4 * 4 +
		       ZSTD_RUN_BLOCKS_MAX * CHAIN_SPARE_WORDS,
};

/* How these kernels use kernel_run_scratch.work. */
struct block_work {
	struct block_sizes sizes[ZSTD_RUN_BLOCKS_MAX];
	uint8_t literals[SECTIONS_BYTES];
	uint8_t sequences[SECTIONS_BYTES];
	/*
	 * A block's chain has a word in each of these for each sequence, last
	 * first. They hold its three codes, and the states that they meet.
	 */
	uint32_t codes[CHAINS_WORDS];
	uint32_t states[CHAINS_WORDS];
};

/* Like RUN_SCRATCH(), for a member of struct block_work. */
#define BLOCK_WORK(job, member, bytes)                                         \
	ir_add(RUN_SCRATCH(job, work, bytes),                                  \
	       offsetof(struct block_work, member) / (bytes))

/* A field of the struct block_sizes of block `job->part`. */
#define BLOCK_SIZE(job, field)                                                 \
	ir_at((job)->scratch,                                                  \
	      ir_add(ir_mad((job)->part, sizeof(struct block_sizes) / 4,       \
			    BLOCK_WORK(job, sizes, 4)),                        \
		     offsetof(struct block_sizes, field) / 4))

/* A field of its struct zstd_block. */
#define BLOCK_FIELD(job, field)                                                \
	ir_at((job)->scratch,                                                  \
	      ir_add(ir_mad((job)->part, sizeof(struct zstd_block) / 4,        \
			    RUN_SCRATCH(job, parse.blocks, 4)),                \
		     offsetof(struct zstd_block, field) / 4))

/* Builds a kernel that gives each block to a warp, as `job->part`. */
void block_kernel(struct ir *k, void (*code_block)(const struct run_job *job));

/* Where block `job->part` starts in the run. */
ir_val block_start(const struct run_job *job);

/*
 * The word of `scratch` at which its part of `literals` or `sequences` starts.
 */
#define BLOCK_SECTION(job, member)                                             \
	ir_add(block_section_offset(job), BLOCK_WORK(job, member, 4))
ir_val block_section_offset(const struct run_job *job);

/* Starts to write the section at `first_word`. */
struct bit_writer block_open_section(const struct run_job *job,
				     ir_val first_word, uint32_t stage_bytes);

/* Stores the first `count` of the eight bytes of two uniform words. */
void store_header(struct ir *k, ir_val memory, ir_val byte, ir_val low,
		  ir_val high, ir_val count);

/* 1 if `value` is at least `limit`, and otherwise 0. */
static inline ir_val reaches(ir_val value, uint32_t limit)
{
	return ir_select(ir_ge(value, limit), 1, 0);
}

static inline ir_val highest_bit(ir_val value)
{
	return ir_sub(31, ir_clz(value));
}

#endif
