/*
 * Writes each block's literals section, as cpu_ref/zstd_literals.c does. Raw
 * and RLE literals get only their header here, and zstd_frame copies the rest.
 * Each lane takes 16 literals at a time.
 *
 * It runs after zstd_sequences. If the matches are in doubt, it makes a second
 * pass with the whole block as literals, which may replace both sections.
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
	/* The literals start `skew` bytes into this vector of `scratch`. */
	ir_val first_vector, skew, count;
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
	ir_val end = ir_let(k, "end", ir_add(s->skew, s->count));
	ir_val vectors = ir_let(k, "vectors",
				ir_shr(ir_add(end, VECTOR_LITERALS - 1), 4));

	ir_barrier(k);
	warp_fill(k, s->table, 4 * HUFFMAN_SYMBOLS, 0);
	ir_barrier(k);
	IR_FOR (k, vector, lane, vectors, IR_LANES) {
		ir_val literals[VECTOR_LITERALS];

		load_literals(s, vector, literals);
		for (unsigned i = 0; i < VECTOR_LITERALS; i++)
			ir_atomic_add(k, s->table, literals[i], 1);
	}

	/* Half the lanes uncount the bytes before the literals, half those
	 * after. */
	ir_val is_before = ir_lt(lane, VECTOR_LITERALS);
	ir_val stray = ir_select(is_before, lane,
				 ir_add(ir_sub(end, VECTOR_LITERALS), lane));

	IR_IF (k, ir_lt(stray,
			ir_select(is_before, s->skew, ir_shl(vectors, 4)))) {
		ir_val byte = ir_mad(s->first_vector, VECTOR_LITERALS, stray);

		ir_atomic_add(k, s->table, ir_byte_at(s->job->scratch, byte),
			      ~0u);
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
		ir_val start =
			ir_let(k, "start", ir_mad(stream, each, s->skew));
		ir_val end = ir_let(
			k, "end",
			ir_min(ir_add(start, each), ir_add(s->skew, s->count)));
		ir_val before = bits_bytes(&s->out);

		write_stream(s, start, end);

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

/* Sets `size` to the section's, if that is sure to be below `limit`. */
static void write_coded(const struct section *s, ir_val used, ir_val limit,
			ir_val size)
{
	struct ir *k = s->k;
	ir_val format =
		ir_add(ir_add(reaches(s->count, FOUR_STREAMS_MIN),
			      reaches(s->count, CODED_LITERALS_4_BYTES)),
		       reaches(s->count, CODED_LITERALS_5_BYTES));
	ir_val header_bytes = ir_add(ir_max(format, 1), 2);

	bits_restart(&s->out, header_bytes);

	struct huffman code = huffman_fit(k, s->table, used, &s->out);
	/* The end of each stream adds at most one byte. */
	ir_val bound =
		ir_add(ir_add(bits_bytes(&s->out), ir_shr(code.total_bits, 3)),
		       ir_select(has_four_streams(s), JUMP_TABLE_BYTES + 4, 1));

	IR_IF (k, ir_both(code.has_tree, ir_lt(bound, limit))) {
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

/* The variables that become the block's struct block_sizes. */
struct sizes {
	ir_val coded, copied, sequences;
};

static void write_plain(const struct section *s, ir_val used,
			const struct sizes *sizes)
{
	struct ir *k = s->k;
	ir_val is_rle = ir_eq(used, 1);
	ir_val header = plain_header(s, ir_select(is_rle, FORM_RLE, FORM_RAW));

	IR_IF (k, ir_eq(s->job->lane, 0)) {
		ir_set(k, ir_at(s->job->scratch, s->out.first_word), header);
	}
	ir_set(k, sizes->coded, plain_header_bytes(s));
	ir_set(k, sizes->copied, ir_select(is_rle, 1, s->count));
}

static void drop_sequences(const struct run_job *job, const struct sizes *sizes)
{
	struct ir *k = job->k;
	ir_val section = BLOCK_SECTION(job, sequences);

	IR_IF (k, ir_eq(job->lane, 0)) {
		ir_set(k, ir_at(job->scratch, section), 0);
	}
	ir_set(k, sizes->copied, 0);
	ir_set(k, sizes->sequences, 1);
}

/* Turns to the block's text. Returns whether its matches are in doubt. */
static ir_val prepare_second_pass(const struct section *s,
				  const struct sizes *sizes, ir_val limit)
{
	struct ir *k = s->k;
	const struct run_job *job = s->job;
	ir_val start = block_start(job);
	ir_val bytes = ir_let(k, "bytes",
			      ir_sub(run_block_end(job, job->part), start));
	ir_val literals = ir_add(sizes->coded, sizes->copied);
	ir_val literal_cost = ir_div(ir_shl(literals, 8), ir_max(s->count, 1));
	ir_val matched = ir_sub(bytes, s->count);
	ir_val in_doubt =
		ir_let(k, "in_doubt",
		       ir_both(ir_ne(matched, 0),
			       ir_le(ir_mul(matched, literal_cost),
				     ir_mul(sizes->sequences, MATCHES_DOUBT))));

	ir_set(k, s->first_vector,
	       ir_add(RUN_SCRATCH(job, text, 16), ir_shr(start, 4)));
	ir_set(k, s->skew, ir_and(start, VECTOR_LITERALS - 1));
	ir_set(k, s->count, bytes);
	ir_set(k, limit,
	       ir_min(ir_sub(ir_add(literals, sizes->sequences), 1), bytes));
	return in_doubt;
}

static void write_passes(const struct section *s, const struct sizes *sizes)
{
	struct ir *k = s->k;
	ir_val limit =
		ir_var(k, "limit", ir_add(plain_header_bytes(s), s->count));
	ir_val is_second = ir_var(k, "is_second", ir_truth(k, false));

	IR_DO_WHILE (k, is_second) {
		ir_val used = count_symbols(s);
		ir_val size = ir_var(k, "size", 0);

		IR_IF (k, ir_gt(used, 1)) {
			write_coded(s, used, limit, size);
		}
		IR_IF (k, is_second) {
			IR_IF (k, ir_ne(size, 0)) {
				ir_set(k, sizes->coded, size);
				drop_sequences(s->job, sizes);
			}
			ir_set(k, is_second, ir_truth(k, false));
		}
		IR_ELSE (k) {
			ir_set(k, sizes->coded, size);
			IR_IF (k, ir_eq(size, 0)) {
				write_plain(s, used, sizes);
			}
			ir_set(k, is_second,
			       prepare_second_pass(s, sizes, limit));
		}
	}
}

static void write_literals(const struct run_job *job)
{
	struct ir *k = job->k;
	struct section s = { .k = k, .job = job };
	struct sizes sizes;

	s.table = ir_shared(k, "table", 4 * HUFFMAN_SYMBOLS);
	s.count = ir_var(k, "count", BLOCK_FIELD(job, literal_count));
	s.skew = ir_var(k, "skew", 0);
	s.first_vector =
		ir_var(k, "first_vector",
		       ir_add(RUN_SCRATCH(job, parse.literals, 16),
			      ir_shr(BLOCK_FIELD(job, first_literal), 4)));
	s.out = block_open_section(job, BLOCK_SECTION(job, literals),
				   STAGE_BYTES);
	sizes.coded = ir_var(k, "coded", 0);
	sizes.copied = ir_var(k, "copied", 0);
	sizes.sequences = ir_var(k, "sequences", BLOCK_SIZE(job, sequences));
	write_passes(&s, &sizes);
	IR_IF (k, ir_eq(job->lane, 0)) {
		ir_set(k, BLOCK_SIZE(job, coded_literals), sizes.coded);
		ir_set(k, BLOCK_SIZE(job, copied_literals), sizes.copied);
		ir_set(k, BLOCK_SIZE(job, sequences), sizes.sequences);
	}
}

void kernel_zstd_literals(struct ir *k)
{
	block_kernel(k, write_literals);
}
