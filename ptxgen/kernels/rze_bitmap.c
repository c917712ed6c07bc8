#include "ptxgen/kernels/rze_bitmap.h"

#include "ptxgen/kernels/warp.h"

enum { PICK_ZEROS = 0x4444 }; /* for ir_permute(word, 0, ...) */

_Static_assert((int)STREAM_BYTES >= TILE_BYTES, "the stream serves as a tile");

struct rze_warp rze_begin(const struct page_job *job)
{
	struct rze_warp z = { .job = job };

	z.stream = ir_shared(job->k, "stream", STREAM_BYTES);
	z.bitmaps = ir_shared(job->k, "bitmaps", BITMAPS_BYTES);
	z.param = ir_var(job->k, "log2_width", 0);
	return z;
}

ir_val rze_first_level_bytes(const struct rze_warp *z)
{
	return ir_shr(RZE_BITMAP_BYTES, z->param);
}

ir_val rze_first_level_at(const struct rze_warp *z)
{
	return ir_sub(UPPER_LEVELS_AT, ir_shr(UPPER_LEVELS_AT, z->param));
}

/* Reads this lane's groups, and returns how many bytes they keep. */
static ir_val load_groups(const struct rze_warp *z, ir_val *groups)
{
	struct ir *k = z->job->k;
	ir_val bits = ir_let(k, "bits", ir_shr(32, z->param));
	ir_val first = ir_let(k, "first",
			      ir_mad(ir_mul(z->job->lane, GROUPS), bits,
				     ir_shl(rze_first_level_at(z), 3)));
	ir_val count = IR_V(0);

	for (unsigned g = 0; g < GROUPS; g++) {
		ir_val at = ir_mad(bits, g, first);
		ir_val word = ir_at(z->bitmaps, ir_shr(at, 5));

		groups[g] = ir_let(k, "group",
				   ir_and(ir_shr(word, ir_and(at, 31)),
					  ir_invert(ir_shl(~0u, bits))));
		count = ir_add(ir_popcount(groups[g]), count);
	}
	return ir_let(k, "kept", ir_shl(count, z->param));
}

ir_val rze_count_word_bytes(const struct rze_warp *z)
{
	ir_val groups[GROUPS];

	return warp_reduce(z->job->k, IR_OP_ADD, load_groups(z, groups));
}

/*
 * Builds the table behind rze_picks_for_word(), with an entry on each lane.
 * Lane l has the entry for a 32-bit word whose bits in the bitmap are the low
 * bits of l. Only this table depends on the width, so one loop serves all
 * widths.
 */
static ir_val picks_table(const struct rze_warp *z, bool packing)
{
	struct ir *k = z->job->k;
	ir_val picks = ir_var(k, "picks", PICK_ZEROS);
	ir_val kept = ir_var(k, "kept", 0);

	for (unsigned byte = 0; byte < 4; byte++) {
		ir_val bit =
			ir_and(ir_shr(z->job->lane, ir_shr(byte, z->param)), 1);
		ir_val change = packing ? ir_shl(byte ^ 4, ir_shl(kept, 2))
					: ir_shl(ir_xor(kept, 4), 4 * byte);

		ir_xor_to(k, picks, ir_mul(bit, change));
		ir_add_to(k, kept, bit);
	}
	return ir_let(k, "table", ir_or(picks, ir_shl(kept, 16 + 3)));
}

struct rze_walk rze_start_walk(const struct rze_warp *z, ir_val start,
			       bool packing)
{
	struct ir *k = z->job->k;
	struct rze_walk walk = { .table = picks_table(z, packing) };
	ir_val kept = load_groups(z, walk.groups);
	ir_val before = ir_sub(warp_prefix_sum(k, kept), kept);

	walk.first_bit =
		ir_let(k, "first_bit", ir_shl(ir_add(before, start), 3));
	for (unsigned i = 0; i < GROUP_WORDS; i++)
		walk.shifts[i] = ir_let(k, "shift", ir_shr(4 * i, z->param));
	return walk;
}

ir_val rze_picks_for_word(struct ir *k, const struct rze_walk *walk, unsigned i)
{
	return ir_shuffle(k, walk->table,
			  ir_shr(walk->groups[i / GROUP_WORDS],
				 walk->shifts[i % GROUP_WORDS]));
}
