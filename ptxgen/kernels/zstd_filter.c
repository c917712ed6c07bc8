/*
 * Writes each run's text to its scratch: the bytes of filter_ref_apply(), and
 * then zeros. A warp takes ZSTD_SEGMENT_BYTES of the plain run, and each lane
 * one word at a time.
 */
#include "base/util.h"
#include "cpu_ref/filter.h"
#include "ptxgen/kernels/run.h"

enum {
	SEGMENT_VECTORS = ZSTD_SEGMENT_BYTES / 16,
	/* A distance that no word's index reaches. */
	NO_DIFFERENCE = ZSTD_RUN_BYTES_MAX,
};

struct filtering {
	const struct run_job *job;
	ir_val filter, bytes, phase;
	ir_val plain, text; /* where the run starts in each buffer */
	ir_val done; /* how many bytes of the text the warps write together */
};

/*
 * A word lies at the top of `high`, above zeros, so that its sign is bit 31 at
 * every width. Only a word of 8 bytes has a `low`.
 */
struct word {
	ir_val high, low;
};

/* Every transform is (word - earlier word) * factor ^ (its sign & flips). */
struct transform {
	unsigned width;
	ir_val big_endian;
	ir_val distance, factor;
	struct word flips;
};

static void copy_segment(const struct filtering *f)
{
	const struct run_job *job = f->job;
	struct ir *k = job->k;
	ir_val first = ir_mul(job->part, SEGMENT_VECTORS);
	ir_val end = ir_let(
		k, "end",
		ir_min(ir_add(first, SEGMENT_VECTORS), ir_shr(f->bytes, 4)));
	ir_val from = ir_let(k, "from", ir_shr(f->plain, 4));
	ir_val to = ir_let(k, "to", ir_shr(f->text, 4));

	IR_FOR (k, i, ir_add(first, job->lane), end, IR_LANES) {
		ir_val words[4];

		ir_load4(k, words, job->plain, ir_add(from, i));
		ir_store4(k, job->scratch, ir_add(to, i), words);
	}
	ir_set(k, f->done, ir_and(f->bytes, ~15u));
}

/* Loads the number of up to 4 bytes at `byte` into the top of a register. */
static ir_val load_piece(const struct filtering *f, const struct transform *t,
			 ir_val byte)
{
	unsigned size = MIN(t->width, 4);
	ir_val plain = f->job->plain;

	if (size == 1)
		return ir_shl(ir_byte_at(plain, byte), 24);

	ir_val order = size == 2 ? ir_select(t->big_endian, 0x0100, 0x1000)
				 : ir_select(t->big_endian, 0x0123, 0x3210);
	ir_val piece =
		ir_permute(ir_at(plain, ir_shr(byte, 2)),
			   ir_at(plain, ir_shr(ir_add(byte, size - 1), 2)),
			   ir_mad(ir_and(byte, 3), 0x1111, order));

	return size == 2 ? ir_and(piece, 0xffff0000) : piece;
}

static struct word load_word(const struct filtering *f,
			     const struct transform *t, ir_val index)
{
	struct ir *k = f->job->k;
	ir_val byte = ir_let(
		k, "byte", ir_mad(index, t->width, ir_add(f->plain, f->phase)));
	struct word word = { .high = ir_let(k, "high",
					    load_piece(f, t, byte)) };

	if (t->width < 8)
		return word;

	ir_val second = ir_let(k, "second", load_piece(f, t, ir_add(byte, 4)));

	return (struct word){
		.high = ir_select(t->big_endian, word.high, second),
		.low = ir_select(t->big_endian, second, word.high)
	};
}

static struct word residual_at(const struct filtering *f,
			       const struct transform *t, ir_val index)
{
	ir_val subtracts = ir_ge(index, t->distance);
	struct word word = load_word(f, t, index);
	struct word earlier = load_word(
		f, t, ir_sub(ir_max(index, t->distance), t->distance));
	ir_val high = ir_sub(word.high, ir_select(subtracts, earlier.high, 0));

	if (t->width < 8)
		return (struct word){ .high = ir_xor(ir_mul(high, t->factor),
						     ir_and(ir_sar(high, 31),
							    t->flips.high)) };

	ir_val low = ir_sub(word.low, ir_select(subtracts, earlier.low, 0));

	high = ir_sub(high, ir_select(ir_gt(low, word.low), 1, 0));

	ir_val carry = ir_and(ir_shr(low, 31), ir_shr(t->factor, 1));
	ir_val sign = ir_sar(high, 31);

	return (struct word){
		.high = ir_xor(ir_mad(high, t->factor, carry),
			       ir_and(sign, t->flips.high)),
		.low = ir_xor(ir_mul(low, t->factor),
			      ir_and(sign, t->flips.low)),
	};
}

static struct transform read_transform(const struct filtering *f,
				       unsigned width)
{
	struct ir *k = f->job->k;
	ir_val kind = ir_and(f->filter, FILTER_TRANSFORM);
	ir_val distance = ir_select(
		ir_eq(kind, FILTER_DIFFERENCE), 1,
		ir_select(ir_eq(kind, FILTER_DIFFERENCE_2), 2, NO_DIFFERENCE));
	ir_val zigzag = ir_select(ir_ne(distance, NO_DIFFERENCE), ~0u, 0);
	uint32_t lowest_bit = 1u << (32 - 8 * MIN(width, 4));
	ir_val lowest = ir_let(
		k, "flips",
		ir_select(ir_eq(kind, FILTER_ROTATE), lowest_bit, zigzag));
	struct transform t = { .width = width, .flips = { lowest, lowest } };

	if (width == 8)
		t.flips.high = ir_let(k, "flips", zigzag);
	if (width > 1)
		t.big_endian =
			ir_let(k, "big_endian",
			       ir_ne(ir_and(f->filter, FILTER_BIG_ENDIAN), 0));
	t.distance = ir_let(k, "distance", distance);
	t.factor =
		ir_let(k, "factor", ir_select(ir_eq(kind, FILTER_KEEP), 1, 2));
	return t;
}

static void filter_segment(const struct filtering *f, unsigned width_log2)
{
	const struct run_job *job = f->job;
	struct ir *k = job->k;
	unsigned width = 1u << width_log2, share = ZSTD_SEGMENT_BYTES / width;
	struct transform t = read_transform(f, width);
	ir_val words =
		ir_let(k, "words",
		       ir_shr(ir_sub(ir_max(f->bytes, f->phase), f->phase),
			      width_log2));
	ir_val end = ir_let(k, "end",
			    ir_min(ir_mad(job->part, share, share), words));

	IR_FOR (k, i, ir_mad(job->part, share, job->lane), end, IR_LANES) {
		struct word residual = residual_at(f, &t, i);
		ir_val to = ir_add(f->text, i);

		for (unsigned rank = 0; rank < width; rank++) {
			unsigned bit = 8 * (8 - width + rank);
			ir_val half = bit < 32 ? residual.low : residual.high;

			if (rank)
				to = ir_add(to, words);
			ir_set(k, ir_byte_at(job->scratch, to),
			       ir_shr(half, bit % 32));
		}
	}
	ir_set(k, f->done, ir_shl(words, width_log2));
}

/* Writes the bytes before the first word, those after the last, and zeros. */
static void finish_text(const struct filtering *f)
{
	const struct run_job *job = f->job;
	struct ir *k = job->k;

	IR_FOR (k, i, ir_add(f->done, job->lane),
		ir_add(f->bytes, KERNEL_TEXT_PADDING), IR_LANES) {
		ir_val byte = ir_var(k, "byte", 0);

		IR_IF (k, ir_lt(i, f->bytes)) {
			ir_val head = ir_sub(i, f->done);
			ir_val from = ir_select(ir_lt(head, f->phase), head, i);

			ir_set(k, byte,
			       ir_byte_at(job->plain, ir_add(f->plain, from)));
		}
		ir_set(k, ir_byte_at(job->scratch, ir_add(f->text, i)), byte);
	}
}

static void write_text(const struct run_job *job)
{
	struct ir *k = job->k;
	struct filtering f = { .job = job };

	f.bytes = run_bytes(job);
	f.filter = ir_let(k, "filter", RUN_FIELD(job, filter));
	f.phase = ir_let(
		k, "phase",
		ir_shr(ir_and(f.filter, FILTER_PHASE), FILTER_PHASE_SHIFT));
	f.plain = ir_let(k, "plain", ir_mul(job->index, ZSTD_RUN_BYTES_MAX));
	f.text = ir_let(k, "text", RUN_SCRATCH(job, text, 1));
	f.done = ir_var(k, "done", 0);
	IR_IF (k, ir_eq(f.filter, FILTER_NONE)) {
		copy_segment(&f);
	}
	IR_ELSE (k) {
		for (unsigned log2 = 0; log2 <= FILTER_WIDTH_LOG2; log2++) {
			IR_IF (k, ir_eq(ir_and(f.filter, FILTER_WIDTH_LOG2),
					log2)) {
				filter_segment(&f, log2);
			}
		}
	}
	IR_IF (k, ir_eq(job->part, 0)) {
		finish_text(&f);
	}
}

void kernel_zstd_filter(struct ir *k)
{
	struct run_job job = run_job_begin(k, KERNEL_RUN_SEGMENTS);

	IR_IF (k, ir_lt(job.index, job.count)) {
		write_text(&job);
	}
}
