/*
 * Writes each block's literals section, as cpu_ref/zstd_literals.c does. Raw
 * and RLE literals get only their header here, and zstd_frame copies the rest.
 * Each lane takes 16 literals at a time.
 */
#include "ptxgen/kernels/warp.h"
#include "ptxgen/kernels/zstd_block.h"
#include "ptxgen/kernels/zstd_huffman.h"

enum {
	VECTOR_LITERALS = 16,
	FIELD_LITERAL_COUNT = 8,
	VECTOR_FIELDS = VECTOR_LITERALS / FIELD_LITERAL_COUNT,
	STAGE_BYTES = 2048,
};

struct section {
	struct ir *k;
	const struct run_job *job;
	ir_val table; /* each symbol's count, and then its code */
	ir_val first_vector, count;
	struct bit_writer out;
};

static void load_literals(const struct section *s, ir_val vector,
			  ir_val *literals)
{
	ir_val words[4];

	ir_load4(s->k, words, s->job->scratch, ir_add(s->first_vector, vector));
	for (unsigned i = 0; i < VECTOR_LITERALS; i++)
		literals[i] = ir_permute(words[i / 4], 0, 0x4440 + i % 4);
}

/* Returns how many symbols occur. */
static ir_val count_symbols(const struct section *s)
{
	struct ir *k = s->k;
	ir_val lane = s->job->lane, used = IR_V(0);
	ir_val vectors = ir_let(
		k, "vectors", ir_shr(ir_add(s->count, VECTOR_LITERALS - 1), 4));

	warp_fill(k, s->table, 4 * HUFFMAN_SYMBOLS, 0);
	ir_barrier(k);
	IR_FOR (k, vector, lane, vectors, IR_LANES) {
		ir_val literals[VECTOR_LITERALS];

		load_literals(s, vector, literals);
		for (unsigned i = 0; i < VECTOR_LITERALS; i++)
			ir_atomic_add(k, s->table, literals[i], 1);
	}
	/* The zeros that pad the last vector are not literals. */
	IR_IF (k, ir_eq(lane, 0)) {
		ir_atomic_add(k, s->table, 0,
			      ir_sub(s->count, ir_shl(vectors, 4)));
	}
	ir_barrier(k);
	for (unsigned row = 0; row < HUFFMAN_ROWS; row++) {
		ir_val count = ir_at(s->table, ir_add(lane, row * IR_LANES));

		used = ir_add(ir_min(count, 1), used);
	}
	return warp_reduce(k, IR_OP_ADD, used);
}

/* Codes those literals of a vector that lie from `start` up to `end`. */
static void write_vector(const struct section *s, ir_val vector, ir_val start,
			 ir_val end)
{
	struct ir *k = s->k;
	ir_val literals[VECTOR_LITERALS], codes[VECTOR_LITERALS];
	struct bit_field fields[VECTOR_FIELDS] = { 0 };
	/* Lanes that have passed the stream's start have a negative place. */
	ir_val place = ir_sub(ir_shl(vector, 4), start);
	ir_val length = ir_sub(end, start);

	load_literals(s, ir_select(ir_lt(vector, 1u << 31), vector, 0),
		      literals);
	for (unsigned i = 0; i < VECTOR_LITERALS; i++)
		codes[i] = ir_var(k, "code", ir_at(s->table, literals[i]));
	IR_IF (k, ir_ge(ir_max(place, ir_add(place, VECTOR_LITERALS - 1)),
			length)) {
		for (unsigned i = 0; i < VECTOR_LITERALS; i++)
			ir_set(k, codes[i],
			       ir_select(ir_lt(ir_add(place, i), length),
					 codes[i], 0));
	}

	/*
	 * A whole entry serves as a count, since its low bits are the length.
	 */
	for (unsigned i = 0; i < VECTOR_LITERALS; i++) {
		ir_val code = codes[VECTOR_LITERALS - 1 - i];

		field_append(&fields[i / FIELD_LITERAL_COUNT],
			     ir_shr(code, HUFFMAN_CODE_SHIFT), code,
			     HUFFMAN_BITS_MAX);
	}

	ir_val second = ir_let(k, "second", ir_and(fields[1].count, 0xff));
	ir_val end_bit = bits_reserve(
		&s->out, ir_add(ir_and(fields[0].count, 0xff), second));

	bits_put(&s->out, &fields[0], ir_sub(end_bit, second));
	bits_put(&s->out, &fields[1], end_bit);
}

/* A stream holds its literals from the last to the first. */
static void write_stream(const struct section *s, ir_val start, ir_val end)
{
	struct ir *k = s->k;
	ir_val last = ir_let(k, "last", ir_shr(ir_sub(end, 1), 4));
	ir_val vectors =
		ir_let(k, "vectors", ir_add(ir_sub(last, ir_shr(start, 4)), 1));

	IR_FOR (k, done, 0, vectors, IR_LANES) {
		bits_make_room(&s->out,
			       IR_LANES * VECTOR_LITERALS * HUFFMAN_BITS_MAX);
		write_vector(s,
			     ir_let(k, "vector",
				    ir_sub(ir_sub(last, done), s->job->lane)),
			     start, end);
	}
	bits_end_stream(&s->out);
}

static ir_val has_four_streams(const struct section *s)
{
	return ir_ge(s->count, FOUR_STREAMS_MIN);
}

static void write_streams(const struct section *s)
{
	struct ir *k = s->k;
	const struct run_job *job = s->job;
	ir_val four = has_four_streams(s);
	ir_val each = ir_let(
		k, "each",
		ir_select(four, ir_shr(ir_add(s->count, 3), 2), s->count));
	ir_val jump_table = ir_mad(s->out.first_word, 4, bits_bytes(&s->out));
	ir_val jump_byte = ir_var(k, "jump_byte", 0);

	ir_add_to(k, s->out.staged_bits,
		  ir_select(four, 8 * JUMP_TABLE_BYTES, 0));
	IR_FOR (k, stream, 0, ir_select(four, 4, 1), 1) {
		ir_val start = ir_let(k, "start", ir_mul(stream, each));
		ir_val before = bits_bytes(&s->out);

		write_stream(s, start,
			     ir_let(k, "end",
				    ir_min(ir_add(start, each), s->count)));

		ir_val size = ir_sub(bits_bytes(&s->out), before);

		IR_IF (k, ir_eq(ir_shr(job->lane, 1), stream)) {
			ir_set(k, jump_byte,
			       ir_shr(size, ir_shl(ir_and(job->lane, 1), 3)));
		}
	}
	bits_flush(&s->out);
	IR_IF (k, ir_both(four, ir_lt(job->lane, JUMP_TABLE_BYTES))) {
		ir_set(k,
		       ir_byte_at(job->scratch, ir_add(jump_table, job->lane)),
		       jump_byte);
	}
}

static ir_val plain_header_bytes(const struct section *s)
{
	return ir_add(ir_add(reaches(s->count, PLAIN_LITERALS_2_BYTES),
			     reaches(s->count, PLAIN_LITERALS_3_BYTES)),
		      1);
}

/* Sets `size` to the section's, unless raw literals might be no larger. */
static void write_coded(const struct section *s, ir_val used, ir_val size)
{
	struct ir *k = s->k;
	ir_val format =
		ir_add(ir_add(reaches(s->count, FOUR_STREAMS_MIN),
			      reaches(s->count, CODED_LITERALS_4_BYTES)),
		       reaches(s->count, CODED_LITERALS_5_BYTES));
	ir_val header_bytes = ir_add(ir_max(format, 1), 2);

	ir_set(k, s->out.staged_bits, ir_shl(header_bytes, 3));

	struct huffman code = huffman_fit(k, s->table, used, &s->out);
	/* The end of each stream adds at most one byte. */
	ir_val bound =
		ir_add(ir_add(bits_bytes(&s->out), ir_shr(code.total_bits, 3)),
		       ir_select(has_four_streams(s), JUMP_TABLE_BYTES + 4, 1));

	IR_IF (k,
	       ir_both(code.has_tree,
		       ir_lt(bound, ir_add(plain_header_bytes(s), s->count)))) {
		write_streams(s);
		ir_set(k, size, bits_bytes(&s->out));

		ir_val content = ir_sub(size, header_bytes);
		ir_val shift = ir_mad(header_bytes, 4, 2);
		ir_val low = ir_mad(s->count, 16,
				    ir_mad(format, 4, FORM_COMPRESSED));

		store_header(k, s->job->scratch, ir_shl(s->out.first_word, 2),
			     ir_or(low, ir_shl(content, shift)),
			     ir_shr(content, ir_sub(32, shift)), header_bytes);
	}
}

static ir_val plain_header(const struct section *s, ir_val form)
{
	ir_val bytes = plain_header_bytes(s);
	ir_val format = ir_mad(bytes, 2, -3);

	return ir_select(ir_eq(bytes, 1), ir_mad(s->count, 8, form),
			 ir_mad(s->count, 16, ir_mad(format, 4, form)));
}

static void write_literals(const struct run_job *job)
{
	struct ir *k = job->k;
	struct section s = { .k = k, .job = job };

	s.table = ir_shared(k, "table", 4 * HUFFMAN_SYMBOLS);
	s.count = ir_let(k, "count", BLOCK_FIELD(job, literal_count));
	s.first_vector =
		ir_let(k, "first_vector",
		       ir_add(RUN_SCRATCH(job, parse.literals, 16),
			      ir_shr(BLOCK_FIELD(job, first_literal), 4)));
	s.out = block_open_section(job, BLOCK_SECTION(job, literals),
				   STAGE_BYTES);

	ir_val used = count_symbols(&s);
	ir_val size = ir_var(k, "size", 0);

	IR_IF (k, ir_gt(used, 1)) {
		write_coded(&s, used, size);
	}
	IR_IF (k, ir_eq(job->lane, 0)) {
		ir_val copied = ir_var(k, "copied", 0);
		ir_val is_rle = ir_eq(used, 1);
		ir_val coded = ir_var(k, "coded", size);

		IR_IF (k, ir_eq(size, 0)) {
			ir_set(k, ir_at(job->scratch, s.out.first_word),
			       plain_header(&s, ir_select(is_rle, FORM_RLE,
							  FORM_RAW)));
			ir_set(k, coded, plain_header_bytes(&s));
			ir_set(k, copied, ir_select(is_rle, 1, s.count));
		}
		ir_set(k, BLOCK_SIZE(job, coded_literals), coded);
		ir_set(k, BLOCK_SIZE(job, copied_literals), copied);
	}
}

void kernel_zstd_literals(struct ir *k)
{
	block_kernel(k, write_literals);
}
