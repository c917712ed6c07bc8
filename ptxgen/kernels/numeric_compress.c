/*
 * The encoder of numeric pages. It guesses a param as numeric_guess() does, and
 * encodes as cpu_ref/numeric_ref.c does. Each width has code of its own. Byte
 * order and phase need none, since they only change the operand of a byte
 * permute.
 */
#include "cpu_ref/numeric.h"
#include "ptxgen/kernels/planes.h"
#include "ptxgen/kernels/rze.h"
#include "ptxgen/kernels/warp.h"

enum {
	/* Lane l looks at spot l % 8, so four params are scored at once. */
	SLOT_SHIFT = 3,
	SPOT_WORDS_MAX = 2 * (NUMERIC_SPOT_WORDS + 1) + 1,
};

/* Combines the values of the eight lanes that score one param. */
static ir_val over_spots(struct ir *k, enum ir_op op, ir_val value)
{
	ir_val part = ir_let(k, "part", value);

	for (uint32_t step = 1; step < NUMERIC_SPOTS; step *= 2)
		part = ir_let(k, "part",
			      ir_apply(op, part, ir_shuffle_xor(k, part, step),
				       IR_V(0)));
	return part;
}

static ir_val largest_magnitude(const struct number *numbers, unsigned count)
{
	ir_val peak = number_magnitude(numbers[0]);

	for (unsigned i = 1; i < count; i++)
		peak = ir_max(peak, number_magnitude(numbers[i]));
	return peak;
}

/*
 * Returns how many bytes are loaded before a spot, to hold the number that its
 * first difference is taken from.
 */
static unsigned spot_lead_bytes(unsigned width)
{
	return width == 8 ? 8 : 4;
}

/* Lowers `best` to (cost << 8 | param) if that is less. */
static void score(struct ir *k, const ir_val *words, unsigned width,
		  ir_val param, bool from_peak, ir_val best)
{
	struct number_layout layout = number_layout(k, width, param);
	struct number numbers[NUMERIC_SPOT_WORDS], against = { .width = width };
	unsigned lead = spot_lead_bytes(width);
	ir_val low = IR_V(0), high = IR_V(0);

	for (unsigned i = 0; i < NUMERIC_SPOT_WORDS; i++)
		numbers[i] = number_let(
			k, number_at(&layout, words, lead + i * width));
	if (from_peak)
		against.low = over_spots(
			k, IR_OP_MAX,
			largest_magnitude(numbers, NUMERIC_SPOT_WORDS));
	else
		against = number_at(&layout, words, lead - width);

	for (unsigned i = 0; i < NUMERIC_SPOT_WORDS; i++) {
		struct number residual =
			from_peak ? number_sub(against, numbers[i])
				  : number_to_negabinary(number_sub(
					    numbers[i],
					    i ? numbers[i - 1] : against));

		low = ir_or(residual.low, low);
		if (width == 8)
			high = ir_or(residual.high, high);
	}

	ir_val bits = ir_popcount(width == 2 ? ir_and(low, 0xffff) : low);
	if (width == 8)
		bits = ir_add(bits, ir_popcount(high));
	ir_set(k, best,
	       ir_min(best, ir_mad(over_spots(k, IR_OP_ADD, bits),
				   8 / width << 8, param)));
}

/* Loads the words around the spot that starts at word `first`. */
static void load_spot(const struct page_job *job, ir_val first, unsigned width,
		      ir_val *words)
{
	unsigned lead = spot_lead_bytes(width);

	for (unsigned i = 0; i <= (lead + NUMERIC_SPOT_WORDS * width) / 4; i++)
		words[i] =
			ir_let(job->k, "word",
			       ir_at(job->plain, ir_add(first, i - lead / 4)));
}

static ir_val make_param(unsigned log2_width, ir_val phase, ir_val flags)
{
	return ir_or(ir_mad(phase, 1 << NUMERIC_PHASE_SHIFT, log2_width),
		     flags);
}

/*
 * Scores every param on spots that it reads from global memory, and returns the
 * least (cost << 8 | param).
 */
static ir_val guess(const struct page_job *job, ir_val plain_bytes)
{
	struct ir *k = job->k;
	ir_val stride = ir_shl(ir_div(plain_bytes, NUMERIC_SPOT_DIVISOR), 1);
	ir_val first = ir_let(
		k, "first",
		ir_mad(ir_and(job->lane, NUMERIC_SPOTS - 1), stride,
		       ir_mad(job->index, PAGE_WORDS, NUMERIC_FIRST_SPOT / 4)));
	ir_val slot = ir_let(k, "slot", ir_shr(job->lane, SLOT_SHIFT));
	ir_val odd = ir_and(slot, 1);
	ir_val order = ir_mul(ir_shr(slot, 1), NUMERIC_BIG_ENDIAN);
	ir_val best = ir_var(k, "best", UINT32_MAX), words[SPOT_WORDS_MAX];

	load_spot(job, first, 2, words);
	score(k, words, 2, make_param(1, odd, order), false, best);
	score(k, words, 2, make_param(1, odd, IR_V(NUMERIC_FROM_PEAK)), true,
	      best);

	load_spot(job, first, 4, words);
	score(k, words, 4, make_param(2, slot, IR_V(0)), false, best);
	score(k, words, 4, make_param(2, slot, IR_V(NUMERIC_BIG_ENDIAN)), false,
	      best);
	score(k, words, 4, make_param(2, slot, IR_V(NUMERIC_FROM_PEAK)), true,
	      best);

	/* Odd slots start a word later, which gives phases 4 to 7. */
	load_spot(job, ir_add(first, odd), 8, words);
	IR_FOR (k, phase, 0, 4, 1) {
		score(k, words, 8, make_param(3, ir_mad(odd, 4, phase), order),
		      false, best);
	}
	return warp_reduce(k, IR_OP_MIN, best);
}

/*
 * Splits the strip into numbers. With a phase, a lane's last number ends in the
 * next lane's strip, and the page's last number wraps round to its start.
 */
static void cut_numbers(const struct page_job *job, const ir_val *strip,
			unsigned width, ir_val param, struct number *numbers)
{
	struct ir *k = job->k;
	struct number_layout layout = number_layout(k, width, param);
	ir_val words[STRIP_WORDS + 2], next = ir_add(job->lane, 1);

	for (unsigned i = 0; i < STRIP_WORDS; i++)
		words[i] = strip[i];
	words[STRIP_WORDS] = ir_shuffle(k, strip[0], next);
	if (width == 8) {
		words[STRIP_WORDS + 1] = ir_shuffle(k, strip[1], next);
		for (unsigned i = 0; i <= STRIP_WORDS; i++)
			words[i] = ir_let(
				k, "word",
				ir_select(PARAM_HAS(param, PHASE_PAST_WORD),
					  words[i + 1], words[i]));
	}
	for (unsigned i = 0; i < STRIP_BYTES / width; i++)
		numbers[i] = number_at(&layout, words, i * width);
	numbers_var(k, numbers, STRIP_BYTES / width);
}

static void take_differences(struct ir *k, const struct number *numbers,
			     unsigned count, struct number base)
{
	struct number left = number_shuffle(k, IR_OP_SHUFFLE_UP,
					    numbers[count - 1], IR_V(1));
	struct number residuals[STRIP_NUMBERS_MAX];

	number_set(k, base,
		   number_shuffle(k, IR_OP_SHUFFLE, numbers[0], IR_V(0)));
	left = number_select(ir_eq(ir_lane(k), 0), base, left);
	for (unsigned i = 0; i < count; i++)
		residuals[i] = number_to_negabinary(
			number_sub(numbers[i], i ? numbers[i - 1] : left));
	numbers_set(k, numbers, residuals, count);
}

static void take_from_peak(struct ir *k, const struct number *numbers,
			   unsigned count, struct number base)
{
	ir_set(k, base.low,
	       warp_reduce(k, IR_OP_MAX, largest_magnitude(numbers, count)));
	numbers_take_from(k, numbers, count, base);
}

/*
 * Writes the residuals' bit planes to the tile, and sets `base`, of which only
 * `base.width` bytes count.
 */
static void make_planes(const struct rze_warp *z, const ir_val *strip,
			ir_val param, struct number base)
{
	struct ir *k = z->job->k;
	struct number numbers[STRIP_NUMBERS_MAX];
	unsigned count = STRIP_BYTES / base.width;

	cut_numbers(z->job, strip, base.width, param, numbers);
	if (base.width == 8) {
		take_differences(k, numbers, count, base);
	} else {
		IR_IF (k, PARAM_HAS(param, NUMERIC_FROM_PEAK)) {
			take_from_peak(k, numbers, count, base);
		}
		IR_ELSE (k) {
			take_differences(k, numbers, count, base);
		}
	}
	planes_store(k, z->stream, numbers, base.width);
}

static void encode_page(const struct rze_warp *z, ir_val param, ir_val limit)
{
	struct ir *k = z->job->k;
	ir_val lane = z->job->lane, strip[STRIP_WORDS];
	ir_val width = ir_let(k, "width",
			      ir_shl(1, ir_and(param, NUMERIC_WIDTH_LOG2)));
	struct number base =
		number_var(k, (struct number){ 8, IR_V(0), IR_V(0) });

	strip_load_plain(z->job, strip, z->stream);
	for (base.width = 2; base.width <= 8; base.width *= 2) {
		IR_IF (k, ir_eq(width, base.width)) {
			make_planes(z, strip, param, base);
		}
	}
	strip_from_tile(k, strip, z->stream);
	rze_mark(z, strip);

	ir_val size = rze_write(z, strip, width, limit);
	IR_IF (k, ir_lt(size, limit)) {
		IR_IF (k, ir_lt(lane, width)) {
			ir_set(k, ir_byte_at(z->stream, lane),
			       ir_permute(base.low, base.high, lane));
		}
		rze_submit(z, CODEC_NUMERIC, param, size);
	}
}

void kernel_numeric_compress_warp(struct ir *k)
{
	struct page_job job = page_job_begin(k);
	struct rze_warp z = rze_begin(&job);

	ir_limit_registers(k, PLANES_REGISTERS);
	IR_IF (k, ir_lt(job.index, job.count)) {
		ir_val limit =
			ir_let(k, "limit", PAGE_FIELD(&job, encoded_bytes));
		ir_val plain_bytes =
			ir_let(k, "plain_bytes", PAGE_FIELD(&job, plain_bytes));
		ir_val best = ir_var(k, "best", PAGE_FIELD(&job, hint));

		IR_IF (k, ir_both(ir_eq(best, 0), ir_ne(limit, 0))) {
			ir_set(k, best, guess(&job, plain_bytes));
		}

		ir_val plane_bytes =
			ir_div(ir_mul(ir_shr(best, 8), plain_bytes),
			       NUMERIC_SAMPLE_BYTES);
		IR_IF (k, ir_lt(plane_bytes,
				ir_add(limit,
				       ir_shr(limit, NUMERIC_DOUBT_SHIFT)))) {
			encode_page(&z, ir_let(k, "param", ir_and(best, 0xff)),
				    limit);
		}
	}
}
