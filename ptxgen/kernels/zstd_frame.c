/*
 * The last two kernels for a run. zstd_measure chooses each block's form, and
 * so learns the frame's size. zstd_frame then knows where the frame goes, and
 * copies its pieces there. cpu_ref/zstd_frame.c defines the bytes.
 */
#include "cpu_ref/zstd_frame.h"

#include "ptxgen/kernels/warp.h"
#include "ptxgen/kernels/zstd_block.h"

enum {
	VECTOR_BYTES = 16,
	/* The magic number and the descriptor come before the content size. */
	SIZE_FIELD_AT = 5,
};

static ir_val size_flag(ir_val bytes)
{
	return ir_add(reaches(bytes, FRAME_SIZE_BIAS),
		      reaches(bytes, FRAME_SIZE_BIAS + 0x10000));
}

static ir_val frame_header_bytes(ir_val bytes)
{
	return ir_add(ir_shl(1, size_flag(bytes)), SIZE_FIELD_AT);
}

/* Whether all bytes from `start` up to `end` of the text are the same. */
static ir_val is_one_byte(const struct run_job *job, ir_val start, ir_val end)
{
	struct ir *k = job->k;
	ir_val text = RUN_SCRATCH(job, text, 1);
	ir_val at = ir_var(k, "at", ir_add(text, start));
	ir_val last = ir_let(k, "last", ir_add(text, ir_sub(end, 1)));
	ir_val wanted = ir_let(k, "wanted", ir_byte_at(job->scratch, last));
	ir_val is_same = ir_var(k, "is_same", ir_truth(k, true));

	IR_WHILE (k, ir_both(is_same, ir_lt(at, last))) {
		ir_val changes = IR_V(0);

		for (unsigned row = 0; row < 4; row++) {
			ir_val place =
				ir_add(ir_add(at, job->lane), row * IR_LANES);
			ir_val byte =
				ir_byte_at(job->scratch, ir_min(place, last));

			changes = ir_or(ir_xor(byte, wanted), changes);
		}
		ir_set(k, is_same, ir_not(ir_any(k, ir_ne(changes, 0))));
		ir_add_to(k, at, 4 * IR_LANES);
	}
	return is_same;
}

static ir_val compressed_bytes(const struct run_job *job)
{
	return ir_add(ir_add(BLOCK_SIZE(job, coded_literals),
			     BLOCK_SIZE(job, copied_literals)),
		      BLOCK_SIZE(job, sequences));
}

/* Chooses the block's form. Returns its size after its header. */
static ir_val measure_block(const struct run_job *job)
{
	struct ir *k = job->k;
	ir_val start = block_start(job);
	ir_val end = ir_let(k, "end", run_block_end(job, job->part));
	ir_val is_rle = is_one_byte(job, start, end);
	ir_val raw = ir_sub(end, start);
	ir_val compressed = ir_let(k, "compressed", compressed_bytes(job));
	ir_val form = ir_select(
		is_rle, FORM_RLE,
		ir_select(ir_lt(compressed, raw), FORM_COMPRESSED, FORM_RAW));

	IR_IF (k, ir_eq(job->lane, 0)) {
		ir_set(k, BLOCK_SIZE(job, form), form);
	}
	return ir_select(is_rle, 1, ir_min(compressed, raw));
}

void kernel_zstd_measure(struct ir *k)
{
	struct run_job job = run_job_begin(k, 1);

	IR_IF (k, ir_lt(job.index, job.count)) {
		ir_val size =
			ir_var(k, "size", frame_header_bytes(run_bytes(&job)));

		IR_FOR (k, block, 0, RUN_FIELD(&job, plan.block_count), 1) {
			job.part = block;
			ir_add_to(k, size,
				  ir_add(measure_block(&job),
					 ZSTD_BLOCK_HEADER_BYTES));
		}
		IR_IF (k, ir_eq(job.lane, 0)) {
			ir_set(k, RUN_FIELD(&job, frame_bytes), size);
		}
	}
}

static ir_val round_to_vector(ir_val bytes)
{
	return ir_and(ir_add(bytes, VECTOR_BYTES - 1), ~(VECTOR_BYTES - 1u));
}

/* Reads only words that hold at least one of the 16 bytes at `byte`. */
static void load_vector(const struct run_job *job, ir_val *words, ir_val byte)
{
	struct ir *k = job->k;
	ir_val first = ir_shr(byte, 2), last = ir_shr(ir_add(byte, 15), 2);
	ir_val aligned[5];

	for (unsigned i = 0; i < 5; i++)
		aligned[i] = ir_let(
			k, "word",
			ir_at(job->scratch, i < 4 ? ir_add(first, i) : last));
	for (unsigned i = 0; i < 4; i++)
		words[i] =
			ir_funnel(aligned[i], aligned[i + 1], ir_shl(byte, 3));
}

/* Copies from `scratch` to `packed` at the variable `to`, which moves on. */
static void append(const struct run_job *job, ir_val to, ir_val from,
		   ir_val size)
{
	struct ir *k = job->k;
	ir_val distance = ir_let(k, "distance", ir_sub(from, to));
	ir_val end = ir_let(k, "end", ir_add(to, size));
	ir_val head_end =
		ir_let(k, "head_end", ir_min(round_to_vector(to), end));
	ir_val tail = ir_let(
		k, "tail", ir_max(ir_and(end, ~(VECTOR_BYTES - 1u)), head_end));
	/*
	 * Half the lanes copy bytes before the whole vectors, and half after.
	 */
	ir_val in_head = ir_lt(job->lane, VECTOR_BYTES);
	ir_val byte = ir_add(ir_select(in_head, to, ir_sub(tail, VECTOR_BYTES)),
			     job->lane);

	IR_IF (k, ir_lt(byte, ir_select(in_head, head_end, end))) {
		ir_set(k, ir_byte_at(job->packed, byte),
		       ir_byte_at(job->scratch, ir_add(byte, distance)));
	}
	IR_FOR (k, at, ir_mad(job->lane, VECTOR_BYTES, head_end), tail,
		IR_LANES * VECTOR_BYTES) {
		ir_val words[4];

		load_vector(job, words, ir_add(at, distance));
		ir_store4(k, job->packed, ir_shr(at, 4), words);
	}
	ir_set(k, to, end);
}

static void append_header(const struct run_job *job, ir_val to, ir_val low,
			  ir_val high, ir_val size)
{
	store_header(job->k, job->packed, to, low, high, size);
	ir_add_to(job->k, to, size);
}

static void append_block(const struct run_job *job, ir_val to)
{
	struct ir *k = job->k;
	ir_val start = block_start(job);
	ir_val raw = ir_sub(run_block_end(job, job->part), start);
	ir_val form = ir_let(k, "form", BLOCK_SIZE(job, form));
	ir_val is_compressed = ir_eq(form, FORM_COMPRESSED);
	ir_val is_last =
		ir_eq(ir_add(job->part, 1), RUN_FIELD(job, plan.block_count));
	ir_val size = ir_select(is_compressed, compressed_bytes(job), raw);
	ir_val header =
		ir_mad(size, 8, ir_mad(form, 2, ir_select(is_last, 1, 0)));

	append_header(job, to, header, IR_V(0), IR_V(ZSTD_BLOCK_HEADER_BYTES));
	IR_IF (k, is_compressed) {
		append(job, to, ir_shl(BLOCK_SECTION(job, literals), 2),
		       BLOCK_SIZE(job, coded_literals));
		append(job, to,
		       ir_add(RUN_SCRATCH(job, parse.literals, 1),
			      BLOCK_FIELD(job, first_literal)),
		       BLOCK_SIZE(job, copied_literals));
		append(job, to, ir_shl(BLOCK_SECTION(job, sequences), 2),
		       BLOCK_SIZE(job, sequences));
	}
	IR_ELSE (k) {
		append(job, to, ir_add(RUN_SCRATCH(job, text, 1), start),
		       ir_select(ir_eq(form, FORM_RLE), 1, raw));
	}
}

static void append_frame_header(const struct run_job *job, ir_val to)
{
	ir_val bytes = run_bytes(job), flag = size_flag(bytes);

	append_header(
		job, to, IR_V(FRAME_MAGIC),
		ir_mad(flag, 1 << FRAME_SIZE_FLAG_SHIFT, FRAME_SINGLE_SEGMENT),
		IR_V(SIZE_FIELD_AT));
	append_header(
		job, to,
		ir_sub(bytes, ir_select(ir_eq(flag, 1), FRAME_SIZE_BIAS, 0)),
		IR_V(0), ir_shl(1, flag));
}

/* A batch has so few runs that each can add up all those before it. */
static ir_val frame_offset(const struct run_job *job)
{
	struct ir *k = job->k;
	ir_val sum = ir_var(k, "sum", 0);

	IR_FOR (k, run, job->lane, job->index, IR_LANES) {
		ir_add_to(k, sum,
			  round_to_vector(RUN_FIELD_OF(job, run, frame_bytes)));
	}
	return warp_reduce(k, IR_OP_ADD, sum);
}

void kernel_zstd_frame(struct ir *k)
{
	struct run_job job = run_job_begin(k, 1);

	IR_IF (k, ir_lt(job.index, job.count)) {
		ir_val to = ir_var(k, "to", frame_offset(&job));

		IR_IF (k, ir_eq(job.lane, 0)) {
			ir_set(k, RUN_FIELD(&job, offset), to);
		}
		append_frame_header(&job, to);
		IR_FOR (k, block, 0, RUN_FIELD(&job, plan.block_count), 1) {
			job.part = block;
			append_block(&job, to);
		}
		store_header(k, job.packed, to, IR_V(0), IR_V(0),
			     ir_sub(round_to_vector(to), to));
	}
}
