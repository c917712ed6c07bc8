#include "ptxgen/kernels/segment.h"

#include "ptxgen/kernels/warp.h"

_Static_assert(sizeof(struct match_work) <=
		       sizeof(((struct kernel_run_scratch *)0)->work),
	       "the match finder fits its scratch");

/* Each lane looks at one block. Lanes past the last one see it as empty. */
struct segment segment_find(const struct run_job *job)
{
	struct ir *k = job->k;
	ir_val last = ir_sub(RUN_FIELD(job, plan.block_count), 1);
	ir_val end =
		ir_let(k, "end", run_block_end(job, ir_min(job->lane, last)));
	ir_val before = ir_shuffle_up(k, end, 1);
	ir_val start = ir_select(ir_eq(job->lane, 0), 0, before);
	ir_val count =
		ir_shr(ir_add(ir_sub(end, start), ZSTD_SEGMENT_BYTES - 1),
		       __builtin_ctz(ZSTD_SEGMENT_BYTES));
	ir_val through = warp_prefix_sum(k, count);
	struct segment s = { .block = ir_ctz(
				     ir_ballot(k, ir_lt(job->part, through))) };

	s.exists = ir_lt(s.block, IR_LANES);
	s.block_start = ir_shuffle(k, start, s.block);
	s.block_end = ir_shuffle(k, end, s.block);
	s.rank = ir_sub(job->part,
			ir_shuffle(k, ir_sub(through, count), s.block));
	s.start = ir_let(k, "start",
			 ir_mad(s.rank, ZSTD_SEGMENT_BYTES, s.block_start));
	s.end = ir_let(
		k, "end",
		ir_min(ir_add(s.start, ZSTD_SEGMENT_BYTES), s.block_end));
	return s;
}

ir_val segment_sequences(const struct run_job *job, const struct segment *s)
{
	return ir_let(job->k, "sequences",
		      ir_mad(ir_div(s->start, ZSTD_MATCH_MIN), 2,
			     MATCH_WORK(job, sequences, 4)));
}
