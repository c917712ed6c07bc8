#include "ptxgen/kernels/run.h"

_Static_assert(
	sizeof(struct kernel_run_scratch) % 16 == 0 &&
		offsetof(struct kernel_run_scratch, parse.sequences) % 16 ==
			0 &&
		offsetof(struct kernel_run_scratch, parse.literals) % 16 == 0 &&
		offsetof(struct kernel_run_scratch, work) % 16 == 0,
	"scratch can be read in vectors");
_Static_assert(sizeof(struct kernel_run_scratch) * KERNEL_RUNS_MAX < 1u << 31,
	       "an index reaches every byte of scratch");

struct run_job run_job_begin(struct ir *k, uint32_t warps)
{
	struct run_job job = { .k = k, .index = ir_warp(k), .part = IR_V(0) };

	job.runs = ir_buffer(k, "runs");
	job.plain = ir_buffer(k, "plain");
	job.scratch = ir_buffer(k, "scratch");
	job.packed = ir_buffer(k, "packed");
	job.count = ir_param(k, "count");
	ir_param(k, "flags");
	job.lane = ir_lane(k);
	if (warps > 1) {
		job.index = ir_let(k, "run", ir_div(ir_warp(k), warps));
		job.part = ir_let(k, "part",
				  ir_mad(job.index, -warps, ir_warp(k)));
	}
	return job;
}

ir_val run_block_end(const struct run_job *job, ir_val block)
{
	ir_val word = ir_mad(job->index, sizeof(struct kernel_run) / 4, block);

	return ir_at(
		job->runs,
		ir_add(word, offsetof(struct kernel_run, plan.block_ends) / 4));
}

ir_val run_bytes(const struct run_job *job)
{
	return ir_let(
		job->k, "bytes",
		run_block_end(job,
			      ir_sub(RUN_FIELD(job, plan.block_count), 1)));
}
