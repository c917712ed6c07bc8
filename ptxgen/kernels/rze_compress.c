/* The encoder of rze pages, and the functions of rze.h that write a stream. */
#include "ptxgen/kernels/rze_bitmap.h"
#include "ptxgen/kernels/warp.h"

/* Returns a word whose top four bits say which bytes of `word` are non-zero. */
static ir_val nonzero_bytes(ir_val word)
{
	ir_val tops = ir_or(ir_add(ir_and(word, 0x7f7f7f7f), 0x7f7f7f7f), word);

	return ir_mul(ir_and(tops, 0x80808080u), 0x00204081);
}

void rze_mark(const struct rze_warp *z, const ir_val *strip)
{
	struct ir *k = z->job->k;
	ir_val groups[GROUPS];

	for (unsigned g = 0; g < GROUPS; g++) {
		ir_val bits = IR_V(0);

		for (unsigned i = GROUP_WORDS; i--;)
			bits = ir_funnel(
				nonzero_bytes(strip[g * GROUP_WORDS + i]), bits,
				28);
		groups[g] = ir_let(k, "group", bits);
	}
	ir_store4(k, z->bitmaps, z->job->lane, groups);
	ir_barrier(k);
}

/* Neighbouring lanes share a word where they meet, so words are ORed in. */
static void pack_words(const struct rze_warp *z, const ir_val *strip,
		       ir_val start)
{
	struct ir *k = z->job->k;
	struct rze_walk walk = rze_start_walk(z, start, true);
	ir_val at = ir_var(k, "at", ir_shr(walk.first_bit, 5));
	ir_val filled = ir_var(k, "filled", ir_and(walk.first_bit, 31));
	ir_val pending = ir_var(k, "pending", 0);

	for (unsigned i = 0; i < STRIP_WORDS; i++) {
		ir_val picks = rze_picks_for_word(k, &walk, i);
		ir_val bytes =
			ir_let(k, "bytes", ir_permute(strip[i], 0, picks));
		ir_val word = ir_let(k, "word",
				     ir_or(pending, ir_shl(bytes, filled)));
		ir_val total =
			ir_let(k, "total", ir_add(filled, ir_shr(picks, 16)));
		ir_val full = ir_let(k, "full", ir_ge(total, 32));

		IR_IF (k, full) {
			ir_atomic_or(k, z->stream, at, word);
		}
		ir_set(k, pending,
		       ir_select(full, ir_shr(bytes, ir_sub(32, filled)),
				 word));
		ir_add_to(k, at, ir_shr(total, 5));
		ir_set(k, filled, ir_and(total, 31));
	}
	ir_atomic_or(k, z->stream, at, pending);
}

/*
 * Makes the next level of bitmap. It marks, at `to`, which of the `bytes` at
 * `from` differ from the byte before them. Those bytes are kept: `end` moves
 * past them, and if `writing` they go into the stream.
 */
static void reduce_level(const struct rze_warp *z, ir_val from, ir_val bytes,
			 ir_val to, ir_val end, bool writing)
{
	struct ir *k = z->job->k;
	ir_val lane = z->job->lane;

	IR_FOR (k, row, 0, bytes, IR_LANES) {
		/* Lanes past the end compare the last byte, and are ignored. */
		ir_val i = ir_let(k, "i", ir_add(row, lane));
		ir_val safe = ir_min(i, ir_sub(bytes, 1));
		ir_val byte = ir_let(
			k, "byte", ir_byte_at(z->bitmaps, ir_add(from, safe)));
		ir_val left = ir_byte_at(
			z->bitmaps, ir_sub(ir_add(from, ir_max(safe, 1)), 1));
		ir_val keep = ir_let(
			k, "keep",
			ir_both(ir_lt(i, bytes),
				ir_ne(byte, ir_select(ir_eq(i, 0), 0, left))));
		ir_val marks = ir_ballot(k, keep);

		IR_IF (k, ir_eq(lane, 0)) {
			ir_set(k,
			       ir_at(z->bitmaps,
				     ir_shr(ir_add(to, ir_shr(row, 3)), 2)),
			       marks);
		}
		if (writing) {
			/* The shift drops this lane's bits and later ones. */
			ir_val rank =
				ir_popcount(ir_shl(marks, ir_sub(32, lane)));

			IR_IF (k, keep) {
				ir_set(k,
				       ir_byte_at(z->stream, ir_add(end, rank)),
				       byte);
			}
		}
		ir_add_to(k, end, ir_popcount(marks));
	}
	ir_barrier(k);
}

/* Moves `end` past the levels, and if `writing` puts them in the stream. */
static void reduce(const struct rze_warp *z, ir_val end, bool writing)
{
	struct ir *k = z->job->k;
	ir_val lane = z->job->lane;
	ir_val bytes = ir_var(k, "bytes", rze_first_level_bytes(z));
	ir_val from = ir_var(k, "from", rze_first_level_at(z));
	ir_val to = ir_var(k, "to", UPPER_LEVELS_AT);

	IR_DO_WHILE (k, ir_gt(bytes, RZE_LAST_BITMAP_BYTES)) {
		reduce_level(z, from, bytes, to, end, writing);
		ir_set(k, from, to);
		ir_add_to(k, to, UPPER_LEVEL_BYTES);
		ir_set(k, bytes, ir_shr(bytes, 3));
	}
	if (writing) {
		IR_IF (k, ir_lt(lane, bytes)) {
			ir_set(k, ir_byte_at(z->stream, ir_add(end, lane)),
			       ir_byte_at(z->bitmaps, ir_add(from, lane)));
		}
	}
	ir_add_to(k, end, bytes);
}

ir_val rze_write(const struct rze_warp *z, const ir_val *strip, ir_val start,
		 ir_val limit)
{
	struct ir *k = z->job->k;
	ir_val end = ir_var(k, "end", ir_add(rze_count_word_bytes(z), start));

	IR_IF (k, ir_lt(end, limit)) {
		warp_fill(k, z->stream, PAGE_BYTES, 0);
		ir_barrier(k);
		IR_IF (k, ir_ne(end, start)) {
			pack_words(z, strip, start);
			ir_barrier(k);
			reduce(z, end, true);
		}
	}
	return end;
}

void rze_submit(const struct rze_warp *z, enum codec_id codec, ir_val param,
		ir_val bytes)
{
	const struct page_job *job = z->job;
	struct ir *k = job->k;
	ir_val vectors = ir_let(k, "vectors",
				ir_shr(ir_add(bytes, VECTOR_BYTES - 1), 4));

	ir_barrier(k);
	IR_FOR (k, i, job->lane, vectors, IR_LANES) {
		ir_val words[4];

		ir_load4(k, words, z->stream, i);
		ir_store4(k, job->slots, ir_mad(job->index, PAGE_VECTORS, i),
			  words);
	}
	page_set_encoding(job, IR_V((uint32_t)codec), param, bytes);
}

/*
 * Moves on to the next param, whose words are twice as wide. Its first bitmap
 * comes from ORing the present one's bits in pairs.
 */
static void halve_bitmap(const struct rze_warp *z)
{
	struct ir *k = z->job->k;
	ir_val from = ir_let(k, "from", ir_shr(rze_first_level_at(z), 2));

	ir_add_to(k, z->param, 1);

	ir_val to = ir_let(k, "to", ir_shr(rze_first_level_at(z), 1));
	IR_FOR (k, i, z->job->lane, ir_shr(rze_first_level_bytes(z), 1),
		IR_LANES) {
		static const uint32_t masks[] = { 0x33333333, 0x0f0f0f0f,
						  0x00ff00ff, 0x0000ffff };
		ir_val x = ir_at(z->bitmaps, ir_add(from, i));

		x = ir_and(ir_or(x, ir_shr(x, 1)), 0x55555555);
		for (unsigned step = 0; step < 4; step++)
			x = ir_and(ir_or(x, ir_shr(x, 1u << step)),
				   masks[step]);
		ir_set(k, ir_half_at(z->bitmaps, ir_add(to, i)), x);
	}
	ir_barrier(k);
}

/*
 * Sets the param that gives the smallest stream, the lowest on a tie. Returns
 * that size, or `limit` if no size is below it. Wider words never keep fewer
 * bytes, so on most pages the search ends at once.
 */
static ir_val choose_param(const struct rze_warp *z, ir_val limit)
{
	struct ir *k = z->job->k;
	ir_val best = ir_var(k, "best", 0);
	ir_val best_size = ir_var(k, "best_size", limit);
	ir_val size = ir_var(k, "size", rze_count_word_bytes(z));

	IR_WHILE (k, ir_lt(size, best_size)) {
		reduce(z, size, false);
		ir_set(k, best,
		       ir_select(ir_lt(size, best_size), z->param, best));
		ir_set(k, best_size, ir_min(size, best_size));
		IR_IF (k, ir_lt(z->param, RZE_PARAMS - 1)) {
			halve_bitmap(z);
			ir_set(k, size, rze_count_word_bytes(z));
		}
	}
	ir_set(k, z->param, best);
	return best_size;
}

void kernel_rze_compress_warp(struct ir *k)
{
	struct page_job job = page_job_begin(k);
	struct rze_warp z = rze_begin(&job);

	IR_IF (k, ir_lt(job.index, job.count)) {
		ir_val limit =
			ir_let(k, "limit", PAGE_FIELD(&job, encoded_bytes));
		ir_val strip[STRIP_WORDS];

		IR_IF (k, ir_ne(limit, 0)) {
			strip_load_plain(&job, strip, z.stream);
			rze_mark(&z, strip);

			ir_val size = choose_param(&z, limit);
			IR_IF (k, ir_lt(size, limit)) {
				rze_submit(
					&z, CODEC_RZE, z.param,
					rze_write(&z, strip, IR_V(0), limit));
			}
		}
	}
}
