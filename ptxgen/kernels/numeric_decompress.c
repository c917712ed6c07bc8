/*
 * The decoder of numeric pages. It accepts the streams that
 * cpu_ref/numeric_ref.c accepts.
 */
#include "cpu_ref/numeric.h"
#include "ptxgen/kernels/planes.h"
#include "ptxgen/kernels/rze.h"

static ir_val param_is_valid(ir_val param, ir_val width)
{
	ir_val phase =
		ir_shr(ir_and(param, NUMERIC_PHASE), NUMERIC_PHASE_SHIFT);
	ir_val end =
		ir_select(ir_eq(width, 8), NUMERIC_FROM_PEAK, NUMERIC_RESERVED);

	return ir_both(ir_both(ir_gt(width, 1), ir_lt(phase, width)),
		       ir_lt(param, end));
}

/* The sum of `own` over the lanes before this one. */
static struct number sum_before(struct ir *k, struct number own)
{
	struct number sum = own;

	for (uint32_t step = 1; step < IR_LANES; step *= 2) {
		struct number left =
			number_shuffle(k, IR_OP_SHUFFLE_UP, sum, IR_V(step));

		sum = number_let(k, number_select(ir_ge(ir_lane(k), step),
						  number_add(sum, left), sum));
	}
	return number_sub(sum, own);
}

static void sum_differences(struct ir *k, const struct number *numbers,
			    unsigned count, struct number base)
{
	struct number sums[STRIP_NUMBERS_MAX];

	for (unsigned i = 0; i < count; i++) {
		struct number step = number_from_negabinary(numbers[i]);

		sums[i] =
			number_let(k, i ? number_add(step, sums[i - 1]) : step);
	}
	numbers_set(k, numbers, sums, count);

	struct number before = number_let(
		k, number_add(sum_before(k, numbers[count - 1]), base));
	for (unsigned i = 0; i < count; i++)
		sums[i] = number_add(numbers[i], before);
	numbers_set(k, numbers, sums, count);
}

static void undo_residuals(struct ir *k, const struct number *numbers,
			   ir_val param, struct number base)
{
	unsigned count = STRIP_BYTES / base.width;

	if (base.width == 8) {
		sum_differences(k, numbers, count, base);
		return;
	}
	IR_IF (k, PARAM_HAS(param, NUMERIC_FROM_PEAK)) {
		numbers_take_from(k, numbers, count, base);
	}
	IR_ELSE (k) {
		sum_differences(k, numbers, count, base);
	}
}

/* Word `i` of the strip, with the numbers' bytes in the param's order. */
static ir_val word_of(const struct number *numbers, unsigned width,
		      ir_val big_endian, unsigned i)
{
	if (width == 2)
		return ir_permute(numbers[2 * i].low, numbers[2 * i + 1].low,
				  ir_select(big_endian, 0x4501, 0x5410));
	if (width == 4)
		return ir_permute(numbers[i].low, 0,
				  ir_select(big_endian, 0x0123, 0x3210));
	return ir_permute(numbers[i / 2].low, numbers[i / 2].high,
			  i % 2 ? ir_select(big_endian, 0x0123, 0x7654)
				: ir_select(big_endian, 0x4567, 0x3210));
}

/* Moves the page's bytes up by the phase. Its last ones wrap to the start. */
static void undo_phase(struct ir *k, ir_val *strip, unsigned width,
		       ir_val param)
{
	ir_val words[2 + STRIP_WORDS], previous = ir_sub(ir_lane(k), 1);
	ir_val phase = ir_and(ir_shr(param, NUMERIC_PHASE_SHIFT), 3);
	ir_val picks =
		ir_let(k, "picks", ir_sub(0x7654, ir_mul(phase, 0x1111)));

	for (unsigned i = 0; i < STRIP_WORDS; i++)
		words[2 + i] = strip[i];
	words[1] = ir_shuffle(k, strip[STRIP_WORDS - 1], previous);
	if (width == 8) {
		words[0] = ir_shuffle(k, strip[STRIP_WORDS - 2], previous);
		for (unsigned i = STRIP_WORDS + 1; i; i--)
			words[i] = ir_let(
				k, "word",
				ir_select(PARAM_HAS(param, PHASE_PAST_WORD),
					  words[i - 1], words[i]));
	}
	for (unsigned i = 0; i < STRIP_WORDS; i++)
		strip[i] =
			ir_let(k, "word",
			       ir_permute(words[i + 1], words[i + 2], picks));
}

/* Turns the planes in the tile into the page. */
static void undo_planes(struct ir *k, ir_val tile, ir_val param,
			struct number base)
{
	struct number numbers[STRIP_NUMBERS_MAX];
	ir_val big_endian = PARAM_HAS(param, NUMERIC_BIG_ENDIAN);
	ir_val strip[STRIP_WORDS];

	planes_load(k, tile, numbers, base.width);
	numbers_var(k, numbers, STRIP_BYTES / base.width);
	undo_residuals(k, numbers, param, base);
	for (unsigned i = 0; i < STRIP_WORDS; i++)
		strip[i] = ir_let(k, "word",
				  word_of(numbers, base.width, big_endian, i));
	undo_phase(k, strip, base.width, param);
	strip_to_page(k, strip, tile);
}

static void decode_stream(const struct rze_warp *z, ir_val param, ir_val width)
{
	struct ir *k = z->job->k;
	struct number base =
		number_let(k, (struct number){ 8, ir_at(z->stream, 0),
					       ir_at(z->stream, 1) });
	ir_val strip[STRIP_WORDS];

	rze_read(z, width, strip);
	strip_to_tile(k, strip, z->stream);
	for (base.width = 2; base.width <= 8; base.width *= 2) {
		IR_IF (k, ir_eq(width, base.width)) {
			undo_planes(k, z->stream, param, base);
		}
	}
}

static void decode_page(const struct rze_warp *z)
{
	const struct page_job *job = z->job;
	struct ir *k = job->k;
	ir_val param = ir_let(k, "param", PAGE_FIELD(job, param));
	ir_val width = ir_let(k, "width",
			      ir_shl(1, ir_and(param, NUMERIC_WIDTH_LOG2)));
	ir_val has_base = ir_ge(PAGE_FIELD(job, encoded_bytes), width);
	ir_val good =
		ir_var(k, "good",
		       ir_both(ir_both(page_has_sane_sizes(job), has_base),
			       param_is_valid(param, width)));

	IR_IF (k, good) {
		ir_set(k, good, rze_expand(z, width, rze_load(z)));
	}
	IR_IF (k, good) {
		decode_stream(z, param, width);
	}
	page_deliver(job, z->stream, good);
}

void kernel_numeric_decompress_warp(struct ir *k)
{
	struct page_job job = page_job_begin(k);
	struct rze_warp z = rze_begin(&job);

	ir_limit_registers(k, PLANES_REGISTERS);
	IR_IF (k, ir_lt(job.index, job.count)) {
		IR_IF (k, ir_eq(PAGE_FIELD(&job, codec), CODEC_NUMERIC)) {
			decode_page(&z);
		}
	}
}
