/*
 * Links each position of a run to the last one with the same hash. One warp
 * takes the run, in tiles of one position for each lane, and gives the links of
 * a serial loop.
 */
#include "ptxgen/kernels/segment.h"
#include "ptxgen/kernels/warp.h"

/* The text of this many tiles is loaded at once, so that the waits overlap. */
#ifndef ZSTD_LINK_TILES
#define ZSTD_LINK_TILES 8
#endif

enum {
	ROUND_BYTES = ZSTD_LINK_TILES * IR_LANES,
	TABLE_BYTES = 2 * ZSTD_HASH_SLOTS,
	/*
	 * There is a mask for each value of a slot's low bits, and of its high.
	 */
	LOW_BITS = 6,
	LOW_MASKS = 1 << LOW_BITS,
	MASK_BYTES = 4 * (LOW_MASKS + ZSTD_HASH_SLOTS / LOW_MASKS),
};

_Static_assert(ROUND_BYTES + 2 * IR_LANES <= KERNEL_TEXT_PADDING,
	       "the last round stays within the padding");

struct linker {
	const struct run_job *job;
	ir_val table, masks; /* shared memory */
	ir_val lane_bit, lanes_below;
};

/*
 * Returns the link of position `at`, whose bytes are `word`, and enters the
 * tile in the table. The lanes with one slot are those that agree on both its
 * halves. Each links to the next lower one, and only the highest stores.
 */
static ir_val link_tile(const struct linker *l, ir_val at, ir_val word)
{
	struct ir *k = l->job->k;
	ir_val lane = l->job->lane;
	ir_val hash = ir_shr(ir_mul(word, ZSTD_HASH_FACTOR), 16);
	ir_val slot = ir_shr(ir_mul(hash, ZSTD_HASH_SLOTS), 16);
	ir_val low = ir_and(slot, LOW_MASKS - 1);
	ir_val high = ir_add(ir_shr(slot, LOW_BITS), LOW_MASKS);

	ir_barrier(k); /* the last tile has cleared the masks and stored */
	ir_atomic_or(k, l->masks, low, l->lane_bit);
	ir_atomic_or(k, l->masks, high, l->lane_bit);
	ir_barrier(k);

	ir_val same = ir_let(
		k, "same", ir_and(ir_at(l->masks, low), ir_at(l->masks, high)));
	ir_val lower = ir_and(same, l->lanes_below);
	ir_val link = ir_let(
		k, "link",
		ir_select(ir_ne(lower, 0),
			  ir_add(ir_clz(lower), ir_sub(lane, IR_LANES - 1)),
			  ir_sub(at, ir_half_at(l->table, slot))));

	ir_barrier(k);
	IR_IF (k, ir_eq(ir_sub(same, lower), l->lane_bit)) {
		ir_set(k, ir_half_at(l->table, slot), at);
	}
	warp_fill(k, l->masks, MASK_BYTES, 0);
	return link;
}

static void link_round(const struct linker *l, ir_val round)
{
	const struct run_job *job = l->job;
	struct ir *k = job->k;
	ir_val at = ir_let(k, "at", ir_add(round, job->lane));
	ir_val first = ir_let(k, "first",
			      ir_add(RUN_SCRATCH(job, text, 4), ir_shr(at, 2)));
	ir_val links =
		ir_let(k, "links", ir_add(MATCH_WORK(job, links, 2), at));
	ir_val words[ZSTD_LINK_TILES];

	for (unsigned t = 0; t < ZSTD_LINK_TILES; t++) {
		ir_val index = ir_add(first, t * IR_LANES / 4);

		words[t] =
			ir_let(k, "word",
			       ir_funnel(ir_at(job->scratch, index),
					 ir_at(job->scratch, ir_add(index, 1)),
					 ir_shl(job->lane, 3)));
	}
	for (unsigned t = 0; t < ZSTD_LINK_TILES; t++) {
		ir_val link = link_tile(l, ir_add(at, t * IR_LANES), words[t]);

		ir_set(k, ir_half_at(job->scratch, ir_add(links, t * IR_LANES)),
		       link);
	}
}

void kernel_zstd_link(struct ir *k)
{
	struct run_job job = run_job_begin(k, 1);
	struct linker l = { .job = &job };

	l.table = ir_shared(k, "table", TABLE_BYTES);
	l.masks = ir_shared(k, "masks", MASK_BYTES);
	IR_IF (k, ir_lt(job.index, job.count)) {
		/* The search's last tile reads links past the run's end. */
		ir_val end =
			ir_let(k, "end", ir_add(run_bytes(&job), ZSTD_TILE));

		warp_fill(k, l.table, TABLE_BYTES, 0);
		warp_fill(k, l.masks, MASK_BYTES, 0);
		l.lane_bit = ir_let(k, "lane_bit", ir_shl(1, job.lane));
		l.lanes_below = warp_lanes_below(k);
		IR_FOR (k, round, 0, end, ROUND_BYTES) {
			link_round(&l, round);
		}
	}
}
