/*
 * Lays the sequences and literals of each block's segments end to end, as
 * struct zstd_parse has them. A warp takes one segment.
 *
 * While it copies the sequences, the warp marks where each stretch of literals
 * starts among the segment's literals, and notes how many matched bytes precede
 * it. Counting marks then tells any literal where it lies in the text.
 */
#include "ptxgen/kernels/segment.h"
#include "ptxgen/kernels/warp.h"

enum {
	MARK_BYTES = ZSTD_SEGMENT_BYTES / 8 + 16,
	/* Each stretch but the last has at least one literal and a match. */
	STRETCHES_MAX = ZSTD_SEGMENT_BYTES / (1 + ZSTD_MATCH_MIN) + 1,
	SKIP_BYTES = (2 * STRETCHES_MAX + 15) / 16 * 16,
};

struct gatherer {
	const struct run_job *job;
	const struct segment *segment;
	ir_val marks, skips; /* shared memory */
	ir_val lanes_below;
	ir_val counts; /* from the segment's own summary */
	ir_val sequences_before, literals_before; /* within the block */
	ir_val carried; /* literals between the last match and this segment */
	ir_val stretches;
	ir_val sums; /* matched bytes << 16 | literals, of the rows so far */
};

/* Each lane reads the summary of one of the block's segments. */
static void read_summaries(struct gatherer *g)
{
	const struct run_job *job = g->job;
	const struct segment *s = g->segment;
	struct ir *k = job->k;
	ir_val other =
		ir_add(ir_sub(job->part, s->rank), ir_min(job->lane, s->rank));
	ir_val summary = ir_mad(other, 2, MATCH_WORK(job, summaries, 4));
	ir_val counts = ir_let(k, "counts", ir_at(job->scratch, summary));
	ir_val is_earlier = ir_lt(job->lane, s->rank);
	ir_val earlier = ir_select(is_earlier, counts, 0);
	ir_val match_end = ir_select(
		is_earlier, ir_at(job->scratch, ir_add(summary, 1)), 0);

	g->counts = ir_shuffle(k, counts, s->rank);
	g->sequences_before = warp_reduce(k, IR_OP_ADD, ir_shr(earlier, 16));
	g->literals_before = warp_reduce(k, IR_OP_ADD, ir_and(earlier, 0xffff));
	g->carried =
		ir_sub(s->start, ir_max(warp_reduce(k, IR_OP_MAX, match_end),
					s->block_start));
}

/* `sums` has the matched bytes and the literals that precede the stretch. */
static void mark_stretch(const struct gatherer *g, ir_val number, ir_val sums)
{
	struct ir *k = g->job->k;

	ir_atomic_or(k, g->marks, ir_shr(ir_and(sums, 0xffff), 5),
		     ir_shl(1, ir_and(sums, 31)));
	ir_set(k, ir_half_at(g->skips, number), ir_shr(sums, 16));
}

static void copy_sequences(const struct gatherer *g, ir_val first_sequence)
{
	const struct run_job *job = g->job;
	struct ir *k = job->k;
	ir_val count = ir_let(k, "count", ir_shr(g->counts, 16));
	ir_val from = segment_sequences(job, g->segment);
	ir_val to = ir_let(k, "to",
			   ir_mad(ir_add(first_sequence, g->sequences_before),
				  2, RUN_SCRATCH(job, parse.sequences, 4)));
	ir_val carried =
		ir_var(k, "carried",
		       ir_select(ir_eq(job->lane, 0),
				 ir_shl(g->carried, ZSTD_MATCH_BITS), 0));

	IR_FOR (k, row, 0, count, IR_LANES) {
		ir_val i = ir_let(k, "i", ir_add(row, job->lane));
		ir_val lengths = ir_var(k, "lengths", 0);

		IR_IF (k, ir_lt(i, count)) {
			ir_val source = ir_let(k, "source", ir_mad(i, 2, from));
			ir_val target = ir_let(k, "target", ir_mad(i, 2, to));
			ir_val value =
				ir_let(k, "value",
				       ir_at(job->scratch, ir_add(source, 1)));

			ir_set(k, lengths, ir_at(job->scratch, source));
			ir_set(k, ir_at(job->scratch, target),
			       ir_add(lengths, carried));
			ir_set(k, ir_at(job->scratch, ir_add(target, 1)),
			       value);
		}

		ir_val literals =
			ir_let(k, "literals", ir_shr(lengths, ZSTD_MATCH_BITS));
		ir_val both = ir_let(
			k, "both",
			ir_mad(ir_and(lengths, (1 << ZSTD_MATCH_BITS) - 1),
			       1 << 16, literals));
		ir_val sums = ir_let(k, "sums",
				     ir_add(warp_prefix_sum(k, both), g->sums));
		ir_val markers = ir_ballot(k, ir_ne(literals, 0));
		ir_val rank = ir_popcount(ir_and(markers, g->lanes_below));

		IR_IF (k, ir_ne(literals, 0)) {
			mark_stretch(g, ir_add(g->stretches, rank),
				     ir_sub(sums, both));
		}
		ir_add_to(k, g->stretches, ir_popcount(markers));
		ir_set(k, g->sums, ir_shuffle(k, sums, IR_LANES - 1));
		ir_set(k, carried, 0);
	}
	IR_IF (k, ir_eq(job->lane, 0)) {
		mark_stretch(g, g->stretches, g->sums);
	}
}

static void copy_literals(const struct gatherer *g, ir_val to)
{
	const struct run_job *job = g->job;
	struct ir *k = job->k;
	ir_val count = ir_let(k, "count", ir_and(g->counts, 0xffff));
	ir_val from =
		ir_let(k, "from",
		       ir_add(RUN_SCRATCH(job, text, 1), g->segment->start));
	ir_val lanes_through =
		ir_let(k, "lanes_through", ir_mad(g->lanes_below, 2, 1));
	ir_val passed = ir_var(k, "passed", 0);

	IR_FOR (k, i, job->lane, count, IR_LANES) {
		ir_val marks =
			ir_let(k, "marks", ir_at(g->marks, ir_shr(i, 5)));
		ir_val reached = ir_add(
			passed, ir_popcount(ir_and(marks, lanes_through)));
		ir_val skip = ir_half_at(g->skips, ir_sub(reached, 1));

		ir_set(k, ir_byte_at(job->scratch, ir_add(to, i)),
		       ir_byte_at(job->scratch, ir_add(ir_add(from, i), skip)));
		ir_add_to(k, passed, ir_popcount(marks));
	}
}

/* The block's last segment describes the block, and pads its literals. */
static void finish_block(const struct gatherer *g, ir_val first_literal,
			 ir_val first_sequence)
{
	const struct run_job *job = g->job;
	struct ir *k = job->k;
	ir_val literals = ir_add(g->literals_before, ir_and(g->counts, 0xffff));
	ir_val fields[4] = { first_literal, literals, first_sequence,
			     ir_add(g->sequences_before,
				    ir_shr(g->counts, 16)) };
	ir_val end = ir_add(
		ir_add(RUN_SCRATCH(job, parse.literals, 1), first_literal),
		literals);

	IR_IF (k, ir_eq(job->lane, 0)) {
		ir_store4(k, job->scratch,
			  ir_add(RUN_SCRATCH(job, parse.blocks, 16),
				 g->segment->block),
			  fields);
	}
	IR_IF (k, ir_lt(job->lane,
			ir_and(ir_sub(0, literals), ZSTD_LITERALS_ALIGN - 1))) {
		ir_set(k, ir_byte_at(job->scratch, ir_add(end, job->lane)), 0);
	}
}

static void gather_segment(const struct run_job *job, const struct segment *s)
{
	struct ir *k = job->k;
	struct gatherer g = { .job = job, .segment = s };
	/* These two are as in cpu_ref/zstd_search.h. */
	ir_val first_literal =
		ir_let(k, "first_literal",
		       ir_mad(s->block, ZSTD_LITERALS_ALIGN,
			      ir_and(s->block_start, -ZSTD_LITERALS_ALIGN)));
	ir_val first_sequence = ir_let(k, "first_sequence",
				       ir_div(s->block_start, ZSTD_MATCH_MIN));

	g.marks = ir_shared(k, "marks", MARK_BYTES);
	g.skips = ir_shared(k, "skips", SKIP_BYTES);
	g.lanes_below = warp_lanes_below(k);
	warp_fill(k, g.marks, MARK_BYTES, 0);
	read_summaries(&g);
	g.stretches = ir_var(k, "stretches", 0);
	g.sums = ir_var(k, "sums", 0);
	ir_barrier(k);
	copy_sequences(&g, first_sequence);
	ir_barrier(k);
	copy_literals(&g,
		      ir_let(k, "to",
			     ir_add(RUN_SCRATCH(job, parse.literals, 1),
				    ir_add(first_literal, g.literals_before))));
	IR_IF (k, ir_eq(s->end, s->block_end)) {
		finish_block(&g, first_literal, first_sequence);
	}
}

void kernel_zstd_gather(struct ir *k)
{
	struct run_job job = run_job_begin(k, KERNEL_RUN_SEGMENTS);

	IR_IF (k, ir_lt(job.index, job.count)) {
		struct segment s = segment_find(&job);

		IR_IF (k, s.exists) {
			gather_segment(&job, &s);
		}
	}
}
