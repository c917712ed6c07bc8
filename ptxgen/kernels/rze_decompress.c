/* The decoder of rze pages, and the functions of rze.h that read a stream. */
#include "ptxgen/kernels/rze_bitmap.h"
#include "ptxgen/kernels/warp.h"

ir_val rze_load(const struct rze_warp *z)
{
	struct ir *k = z->job->k;
	ir_val bytes = ir_let(k, "bytes", PAGE_FIELD(z->job, encoded_bytes));
	ir_val past = ir_shl(ir_shr(ir_add(bytes, VECTOR_BYTES - 1), 4), 2);

	/*
	 * An unaligned load of the last bytes reads past them, so write some
	 * padding.
	 */
	ir_set(k, ir_at(z->stream, ir_add(past, z->job->lane)), 0);
	page_load_packed(z->job, z->stream, IR_V(0), bytes);
	return bytes;
}

/*
 * Rebuilds one level of bitmap from the level above it, with a byte on each
 * lane. Each byte is the last kept byte at or before its place, or 0 if there
 * is none.
 */
static void expand_level(const struct rze_warp *z, ir_val marks_at,
			 ir_val kept_at, ir_val to, ir_val bytes)
{
	struct ir *k = z->job->k;
	ir_val lane = z->job->lane;
	ir_val taken = ir_var(k, "taken", 0);

	IR_FOR (k, row, 0, bytes, IR_LANES) {
		ir_val marks = ir_let(
			k, "marks",
			ir_at(z->bitmaps,
			      ir_shr(ir_add(marks_at, ir_shr(row, 3)), 2)));
		ir_val rank = ir_let(
			k, "rank",
			ir_add(taken,
			       ir_popcount(ir_shl(marks, ir_sub(31, lane)))));
		ir_val byte = ir_byte_at(
			z->stream, ir_sub(ir_add(kept_at, ir_max(rank, 1)), 1));

		ir_set(k, ir_byte_at(z->bitmaps, ir_add(ir_add(to, lane), row)),
		       ir_select(ir_eq(rank, 0), 0, byte));
		ir_add_to(k, taken, ir_popcount(marks));
	}
	ir_barrier(k);
}

/* Counts the bits set in an upper level, which is padded to whole words. */
static ir_val count_marks(const struct rze_warp *z, ir_val at, ir_val bytes)
{
	struct ir *k = z->job->k;
	ir_val count = ir_var(k, "count", 0);

	IR_IF (k, ir_lt(ir_shl(z->job->lane, 2), bytes)) {
		ir_set(k, count,
		       ir_popcount(ir_at(z->bitmaps,
					 ir_add(ir_shr(at, 2), z->job->lane))));
	}
	return warp_reduce(k, IR_OP_ADD, count);
}

/* Copies the last bitmap to the first upper slot, padded to a word. */
static void load_last_bitmap(const struct rze_warp *z, ir_val from,
			     ir_val bytes)
{
	struct ir *k = z->job->k;
	ir_val lane = z->job->lane;
	ir_val byte = ir_var(k, "byte", 0);

	IR_IF (k, ir_lt(lane, bytes)) {
		ir_set(k, byte, ir_byte_at(z->stream, ir_add(from, lane)));
	}
	ir_set(k, ir_byte_at(z->bitmaps, ir_add(lane, UPPER_LEVELS_AT)), byte);
	ir_barrier(k);
}

/* Takes the levels off the end of the `left` bytes at `start`. */
static void expand_levels(const struct rze_warp *z, ir_val start, ir_val left,
			  ir_val good)
{
	struct ir *k = z->job->k;
	ir_val first_bytes = ir_let(k, "first_bytes", rze_first_level_bytes(z));
	ir_val bytes = ir_var(k, "bytes", first_bytes);
	ir_val from = ir_var(k, "from", UPPER_LEVELS_AT);

	IR_DO_WHILE (k, ir_gt(bytes, RZE_LAST_BITMAP_BYTES)) {
		ir_set(k, bytes, ir_shr(bytes, 3));
	}
	ir_set(k, good, ir_le(bytes, left));
	IR_IF (k, good) {
		ir_set(k, left, ir_sub(left, bytes));
		load_last_bitmap(z, ir_add(left, start), bytes);
	}
	IR_WHILE (k, ir_both(good, ir_lt(bytes, first_bytes))) {
		ir_val count = count_marks(z, from, bytes);

		ir_set(k, good, ir_le(count, left));
		ir_set(k, bytes, ir_shl(bytes, 3));
		IR_IF (k, good) {
			ir_val to = ir_let(
				k, "to",
				ir_select(ir_eq(bytes, first_bytes),
					  rze_first_level_at(z),
					  ir_add(from, UPPER_LEVEL_BYTES)));

			ir_set(k, left, ir_sub(left, count));
			expand_level(z, from,
				     ir_let(k, "kept_at", ir_add(left, start)),
				     to, bytes);
			ir_set(k, from, to);
		}
	}
}

ir_val rze_expand(const struct rze_warp *z, ir_val start, ir_val end)
{
	struct ir *k = z->job->k;
	ir_val left = ir_var(k, "left", ir_sub(end, start));
	ir_val good = ir_var(k, "good", ir_truth(k, true));

	IR_IF (k, ir_eq(left, 0)) {
		warp_fill(k, z->bitmaps, UPPER_LEVELS_AT, 0);
		ir_barrier(k);
	}
	IR_ELSE (k) {
		expand_levels(z, start, left, good);
	}
	IR_IF (k, good) {
		ir_set(k, good, ir_eq(rze_count_word_bytes(z), left));
	}
	return good;
}

void rze_read(const struct rze_warp *z, ir_val start, ir_val *strip)
{
	struct ir *k = z->job->k;
	struct rze_walk walk = rze_start_walk(z, start, false);
	ir_val bit = walk.first_bit;

	for (unsigned i = 0; i < STRIP_WORDS; i++) {
		ir_val picks = rze_picks_for_word(k, &walk, i);
		ir_val at = ir_shr(bit, 5);
		ir_val bytes = ir_funnel(ir_at(z->stream, at),
					 ir_at(z->stream, ir_add(at, 1)), bit);

		strip[i] = ir_let(k, "word", ir_permute(bytes, 0, picks));
		if (i + 1 < STRIP_WORDS)
			bit = ir_let(k, "bit", ir_add(bit, ir_shr(picks, 16)));
	}
}

static void decode_page(const struct rze_warp *z)
{
	const struct page_job *job = z->job;
	struct ir *k = job->k;
	ir_val strip[STRIP_WORDS];

	ir_set(k, z->param, PAGE_FIELD(job, param));

	ir_val good = ir_var(
		k, "good",
		ir_both(page_has_sane_sizes(job), ir_lt(z->param, RZE_PARAMS)));
	IR_IF (k, good) {
		ir_set(k, good, rze_expand(z, IR_V(0), rze_load(z)));
	}
	IR_IF (k, good) {
		rze_read(z, IR_V(0), strip);
		strip_to_page(k, strip, z->stream);
	}
	page_deliver(job, z->stream, good);
}

void kernel_rze_decompress_warp(struct ir *k)
{
	struct page_job job = page_job_begin(k);
	struct rze_warp z = rze_begin(&job);

	IR_IF (k, ir_lt(job.index, job.count)) {
		IR_IF (k, ir_eq(PAGE_FIELD(&job, codec), CODEC_RZE)) {
			decode_page(&z);
		}
	}
}
