#include "ptxgen/kernels/zstd_block.h"

_Static_assert(offsetof(struct block_work, codes) % 16 == 0,
	       "chains can be read in vectors");
_Static_assert(sizeof(struct block_work) <=
		       sizeof(((struct kernel_run_scratch *)0)->work),
	       "the sections fit the scratch memory");

/*
 * Most runs have only one block. The first warps take every run's first block,
 * so that busy warps are neighbours. An idle warp would otherwise hold shared
 * memory until the rest of its CUDA block had finished.
 */
void block_kernel(struct ir *k, void (*code_block)(const struct run_job *job))
{
	struct run_job job = run_job_begin(k, 1);

	job.index = ir_let(k, "run", ir_rem(ir_warp(k), job.count));
	job.part = ir_let(k, "block", ir_div(ir_warp(k), job.count));
	IR_IF (k, ir_lt(job.part, RUN_FIELD(&job, plan.block_count))) {
		code_block(&job);
	}
}

ir_val block_start(const struct run_job *job)
{
	ir_val before = ir_sub(ir_max(job->part, 1), 1);

	return ir_let(
		job->k, "start",
		ir_select(ir_eq(job->part, 0), 0, run_block_end(job, before)));
}

ir_val block_section_offset(const struct run_job *job)
{
	return ir_mad(job->part, SECTION_SPARE_BYTES / 4,
		      ir_shr(block_start(job), 2));
}

struct bit_writer block_open_section(const struct run_job *job,
				     ir_val first_word, uint32_t stage_bytes)
{
	ir_val bytes = ir_sub(run_block_end(job, job->part), block_start(job));

	return bits_open(job->k, stage_bytes, job->scratch, first_word,
			 ir_shr(ir_add(bytes, SECTION_SPARE_BYTES), 2));
}

void store_header(struct ir *k, ir_val memory, ir_val byte, ir_val low,
		  ir_val high, ir_val count)
{
	ir_val lane = ir_lane(k);

	IR_IF (k, ir_lt(lane, count)) {
		ir_set(k, ir_byte_at(memory, ir_add(byte, lane)),
		       ir_permute(low, high, ir_and(lane, 7)));
	}
}
