#include "ptxgen/kernels/rze.h"

#include "cpu_ref/rze.h"
#include "ptxgen/kernels/warp.h"

enum {
	/* A strip's bits of the first bitmap come in groups, of 8 words each.
	 */
	GROUPS = 4,
	GROUP_WORDS = STRIP_WORDS / GROUPS,

	UPPER_LEVELS_AT = 2 * RZE_BITMAP_BYTES,
	UPPER_LEVEL_BYTES = RZE_BITMAP_BYTES / 8,
	BITMAPS_BYTES = UPPER_LEVELS_AT + RZE_MAX_LEVELS * UPPER_LEVEL_BYTES,

	/* The words are cut off at a page, but the levels come on top. */
	STREAM_BYTES = PAGE_BYTES + RZE_BITMAP_BYTES + 2 * UPPER_LEVEL_BYTES,

	PICK_ZEROS = 0x4444, /* for ir_permute(word, 0, ...) */
};

_Static_assert((int)STREAM_BYTES >= TILE_BYTES, "the stream serves as a tile");

struct rze_warp rze_begin(const struct page_job *job)
{
	struct rze_warp z = { .job = job };

	z.stream = ir_shared(job->k, "stream", STREAM_BYTES);
	z.bitmaps = ir_shared(job->k, "bitmaps", BITMAPS_BYTES);
	z.param = ir_var(job->k, "log2_width", 0);
	return z;
}

static ir_val first_level_bytes(const struct rze_warp *z)
{
	return ir_shr(RZE_BITMAP_BYTES, z->param);
}

static ir_val first_level_at(const struct rze_warp *z)
{
	return ir_sub(UPPER_LEVELS_AT, ir_shr(UPPER_LEVELS_AT, z->param));
}

/* The top nibble has a bit for each non-zero byte. */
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

/* Reads this lane's groups, and returns how many bytes they keep. */
static ir_val load_groups(const struct rze_warp *z, ir_val *groups)
{
	struct ir *k = z->job->k;
	ir_val bits = ir_let(k, "bits", ir_shr(32, z->param));
	ir_val first = ir_let(k, "first",
			      ir_mad(ir_mul(z->job->lane, GROUPS), bits,
				     ir_shl(first_level_at(z), 3)));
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

static ir_val count_word_bytes(const struct rze_warp *z)
{
	ir_val groups[GROUPS];

	return warp_reduce(z->job->k, IR_OP_ADD, load_groups(z, groups));
}

/*
 * A table across the warp. If a word's bits of the bitmap are the low ones of
 * l, lane l has the picks that pack or unpack the word, and above them the
 * number of bits kept. So it is the table that knows the width, not the loops.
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

/* A lane's way through the stream's words. */
struct walk {
	ir_val table, groups[GROUPS], shifts[GROUP_WORDS];
	ir_val first_bit;
};

static struct walk start_walk(const struct rze_warp *z, ir_val start,
			      bool packing)
{
	struct ir *k = z->job->k;
	struct walk walk = { .table = picks_table(z, packing) };
	ir_val kept = load_groups(z, walk.groups);
	ir_val before = ir_sub(warp_prefix_sum(k, kept), kept);

	walk.first_bit =
		ir_let(k, "first_bit", ir_shl(ir_add(before, start), 3));
	for (unsigned i = 0; i < GROUP_WORDS; i++)
		walk.shifts[i] = ir_let(k, "shift", ir_shr(4 * i, z->param));
	return walk;
}

static ir_val picks_for_word(struct ir *k, const struct walk *walk, unsigned i)
{
	return ir_shuffle(k, walk->table,
			  ir_shr(walk->groups[i / GROUP_WORDS],
				 walk->shifts[i % GROUP_WORDS]));
}

/* Neighbouring lanes share a word where they meet, so words are ORed in. */
static void pack_words(const struct rze_warp *z, const ir_val *strip,
		       ir_val start)
{
	struct ir *k = z->job->k;
	struct walk walk = start_walk(z, start, true);
	ir_val at = ir_var(k, "at", ir_shr(walk.first_bit, 5));
	ir_val filled = ir_var(k, "filled", ir_and(walk.first_bit, 31));
	ir_val pending = ir_var(k, "pending", 0);

	for (unsigned i = 0; i < STRIP_WORDS; i++) {
		ir_val picks = picks_for_word(k, &walk, i);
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

void rze_read(const struct rze_warp *z, ir_val start, ir_val *strip)
{
	struct ir *k = z->job->k;
	struct walk walk = start_walk(z, start, false);
	ir_val bit = walk.first_bit;

	for (unsigned i = 0; i < STRIP_WORDS; i++) {
		ir_val picks = picks_for_word(k, &walk, i);
		ir_val at = ir_shr(bit, 5);
		ir_val bytes = ir_funnel(ir_at(z->stream, at),
					 ir_at(z->stream, ir_add(at, 1)), bit);

		strip[i] = ir_let(k, "word", ir_permute(bytes, 0, picks));
		if (i + 1 < STRIP_WORDS)
			bit = ir_let(k, "bit", ir_add(bit, ir_shr(picks, 16)));
	}
}

/* Marks the changes in `bytes` at `from` in a bitmap at `to`, a byte a lane. */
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
			/* The shift drops the bits of this lane and later ones.
			 */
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
	ir_val bytes = ir_var(k, "bytes", first_level_bytes(z));
	ir_val from = ir_var(k, "from", first_level_at(z));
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
	ir_val end = ir_var(k, "end", ir_add(count_word_bytes(z), start));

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

/* Makes the first level for the next param from this one's, and moves on. */
static void halve_bitmap(const struct rze_warp *z)
{
	struct ir *k = z->job->k;
	ir_val from = ir_let(k, "from", ir_shr(first_level_at(z), 2));

	ir_add_to(k, z->param, 1);

	ir_val to = ir_let(k, "to", ir_shr(first_level_at(z), 1));
	IR_FOR (k, i, z->job->lane, ir_shr(first_level_bytes(z), 1), IR_LANES) {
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
 * Sets the param to the best, the lowest on a tie, and returns its size, or
 * `limit` if none is below that. Wider words never keep fewer bytes, which ends
 * the search on most pages at once.
 */
static ir_val choose_param(const struct rze_warp *z, ir_val limit)
{
	struct ir *k = z->job->k;
	ir_val best = ir_var(k, "best", 0);
	ir_val best_size = ir_var(k, "best_size", limit);
	ir_val size = ir_var(k, "size", count_word_bytes(z));

	IR_WHILE (k, ir_lt(size, best_size)) {
		reduce(z, size, false);
		ir_set(k, best,
		       ir_select(ir_lt(size, best_size), z->param, best));
		ir_set(k, best_size, ir_min(size, best_size));
		IR_IF (k, ir_lt(z->param, RZE_PARAMS - 1)) {
			halve_bitmap(z);
			ir_set(k, size, count_word_bytes(z));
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

ir_val rze_load(const struct rze_warp *z)
{
	struct ir *k = z->job->k;
	ir_val bytes = ir_let(k, "bytes", PAGE_FIELD(z->job, encoded_bytes));
	ir_val past = ir_shl(ir_shr(ir_add(bytes, VECTOR_BYTES - 1), 4), 2);

	/* Unaligned reads of the last words run over. */
	ir_set(k, ir_at(z->stream, ir_add(past, z->job->lane)), 0);
	page_load_packed(z->job, z->stream, IR_V(0), bytes);
	return bytes;
}

/* A byte a lane: each is the last kept byte at or before its place. */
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

/* The bits set in an upper level, which fills whole words. */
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
	ir_val first_bytes = ir_let(k, "first_bytes", first_level_bytes(z));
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
					  first_level_at(z),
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
		ir_set(k, good, ir_eq(count_word_bytes(z), left));
	}
	return good;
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
