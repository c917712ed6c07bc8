/*
 * Writes each block's sequences section, as cpu_ref/zstd_sequences.c does.
 *
 * Each FSE state depends on the one before it, but chains that start in
 * different states soon meet. So each lane follows its own 32nd of the chain
 * from a guessed state. It then
 * starts again from its neighbour's last state, and stops where it meets its
 * earlier path. When no lane's start changes, the states are the serial ones.
 */
#include <string.h>

#include "base/util.h"
#include "ptxgen/kernels/warp.h"
#include "ptxgen/kernels/zstd_block.h"
#include "ptxgen/kernels/zstd_fse.h"

enum {
	VECTOR_WORDS = 4,
	/* How many words after a sequence's codes its states lie. */
	STATES_AFTER = CHAINS_WORDS,
	STATE_BITS = FSE_LOG_MAX + 1,
	STAGE_BYTES = 2048,
	OFFSET_BITS_MAX = 17,
	LITERAL_BITS_MAX = 16,
	SEQUENCE_BITS_MAX = FIELD_COUNT * FSE_LOG_MAX + LITERAL_BITS_MAX +
			    ZSTD_MATCH_BITS + OFFSET_BITS_MAX,
};

/*
 * A table of bytes in shared memory. A length below 2^log has its own place in
 * `codes`. Longer lengths that have the same highest bit share a place.
 */
enum { LITERALS_EXACT_LOG = 6, MATCH_EXACT_LOG = 7 };

struct length_table {
	uint8_t literal_codes[(1 << LITERALS_EXACT_LOG) + 16];
	uint8_t match_codes[(1 << MATCH_EXACT_LOG) + 16];
	uint8_t literal_bits[FSE_SYMBOLS];
	uint8_t match_bits[FSE_SYMBOLS];
};

struct section {
	struct ir *k;
	const struct run_job *job;
	ir_val count;
	ir_val last_sequence, chain; /* words of `scratch` */
	ir_val lengths;		     /* a struct length_table */
	struct fse_tables fse;
	struct bit_writer out;
};

static void describe_lengths(enum zstd_field field, unsigned exact_log,
			     uint8_t *codes, uint8_t *bits)
{
	for (uint32_t value = 0; value < 1u << exact_log; value++)
		*codes++ = zstd_code_of(field, value);
	for (unsigned log = exact_log; log <= LITERAL_BITS_MAX; log++)
		*codes++ = zstd_code_of(field, 1u << log);
	for (unsigned code = 0; code < FSE_SYMBOLS; code++)
		bits[code] = zstd_extra_bits(field, code);
}

static void store_length_table(const struct section *s)
{
	struct ir *k = s->k;
	struct length_table table = { 0 };
	uint32_t words[sizeof(table) / 4];

	describe_lengths(FIELD_LITERALS, LITERALS_EXACT_LOG,
			 table.literal_codes, table.literal_bits);
	describe_lengths(FIELD_MATCH, MATCH_EXACT_LOG, table.match_codes,
			 table.match_bits);
	memcpy(words, &table, sizeof(table));
	IR_IF (k, ir_eq(s->job->lane, 0)) {
		for (size_t i = 0; i < ARRAY_COUNT(words); i += 4) {
			ir_val vector[4];

			for (unsigned j = 0; j < 4; j++)
				vector[j] = IR_V(words[i + j]);
			ir_store4(k, s->lengths, i / 4, vector);
		}
	}
}

#define LENGTH_TABLE(s, member, index)                                         \
	ir_byte_at((s)->lengths,                                               \
		   ir_add(index, offsetof(struct length_table, member)))

static ir_val length_place(ir_val length, unsigned exact_log)
{
	return ir_min(length, ir_sub((1u << exact_log) + 31 - exact_log,
				     ir_clz(length)));
}

/* `step` counts from the last sequence, which is coded first. */
static void load_values(const struct section *s, ir_val step, ir_val *values)
{
	struct ir *k = s->k;
	ir_val word = ir_mad(step, -2, s->last_sequence);
	ir_val lengths = ir_let(k, "lengths", ir_at(s->job->scratch, word));

	values[FIELD_LITERALS] = ir_shr(lengths, ZSTD_MATCH_BITS);
	values[FIELD_OFFSET] =
		ir_let(k, "offset", ir_at(s->job->scratch, ir_add(word, 1)));
	values[FIELD_MATCH] = ir_sub(
		ir_and(lengths, (1 << ZSTD_MATCH_BITS) - 1), ZSTD_MATCH_MIN);
}

static ir_val pack_fields(const ir_val *values, unsigned bits)
{
	return ir_mad(ir_mad(values[2], 1u << bits, values[1]), 1u << bits,
		      values[0]);
}

static ir_val code_in(ir_val codes, enum zstd_field field)
{
	return ir_permute(codes, 0, 0x4440 + field);
}

static ir_val state_in(ir_val states, enum zstd_field field)
{
	ir_val state = ir_shr(states, field * STATE_BITS);

	return field + 1 == FIELD_COUNT ? state
					: ir_and(state, (1 << STATE_BITS) - 1);
}

static void count_codes(const struct section *s)
{
	struct ir *k = s->k;

	store_length_table(s);
	warp_fill(k, s->fse.symbols, 4 * FIELD_COUNT * FSE_SYMBOLS, 0);
	ir_barrier(k);
	IR_FOR (k, i, s->job->lane, s->count, IR_LANES) {
		ir_val values[FIELD_COUNT], codes[FIELD_COUNT];

		load_values(s, i, values);
		codes[FIELD_LITERALS] =
			LENGTH_TABLE(s, literal_codes,
				     length_place(values[FIELD_LITERALS],
						  LITERALS_EXACT_LOG));
		codes[FIELD_OFFSET] = highest_bit(values[FIELD_OFFSET]);
		codes[FIELD_MATCH] = LENGTH_TABLE(
			s, match_codes,
			length_place(values[FIELD_MATCH], MATCH_EXACT_LOG));
		for (unsigned field = 0; field < FIELD_COUNT; field++) {
			codes[field] = ir_let(k, "code", codes[field]);
			ir_atomic_add(k, s->fse.symbols,
				      ir_add(codes[field], field * FSE_SYMBOLS),
				      1);
		}
		ir_set(k, ir_at(s->job->scratch, ir_add(s->chain, i)),
		       pack_fields(codes, 8));
	}
	ir_barrier(k);

	/* The last vector of the chain is padded with codes that exist. */
	IR_IF (k, ir_lt(s->job->lane, VECTOR_WORDS)) {
		ir_set(k,
		       ir_at(s->job->scratch,
			     ir_add(ir_add(s->chain, s->count), s->job->lane)),
		       ir_at(s->job->scratch, s->chain));
	}
}

/* Returns the three states to start from, in one word. */
static ir_val write_tables(const struct section *s)
{
	struct ir *k = s->k;
	ir_val states = ir_var(k, "states", 0);
	ir_val forms = ir_var(k, "forms", 0);
	struct bit_field forms_byte = { 0 };

	ir_add_to(k, s->out.staged_bits, 8);

	ir_val forms_end = ir_let(k, "forms_end", s->out.staged_bits);

	IR_FOR (k, field, 0, FIELD_COUNT, 1) {
		ir_val log = fse_fit(&s->fse, field,
				     ir_select(ir_eq(field, FIELD_OFFSET),
					       OFFSET_LOG_MAX, FSE_LOG_MAX),
				     &s->out);
		ir_val form =
			ir_select(ir_eq(log, 0), FORM_RLE, FORM_COMPRESSED);

		ir_set(k, forms, ir_shl(ir_or(forms, form), 2));
		ir_or_to(k, states,
			 ir_shl(fse_first_state(log),
				ir_mul(field, STATE_BITS)));
	}
	field_append(&forms_byte, ir_select(ir_eq(s->job->lane, 0), forms, 0),
		     IR_V(8), 8);
	bits_put(&s->out, &forms_byte, forms_end);
	return states;
}

/* Stores the states that a vector of codes meets, and moves `states` on. */
static void follow_vector(const struct section *s, ir_val vector,
			  ir_val *states, ir_val packed)
{
	struct ir *k = s->k;
	ir_val codes[VECTOR_WORDS], met[VECTOR_WORDS], next[FIELD_COUNT];

	memcpy(next, states, sizeof(next));
	ir_load4(k, codes, s->job->scratch, vector);
	for (unsigned i = 0; i < VECTOR_WORDS; i++) {
		met[i] = i ? ir_let(k, "met", pack_fields(next, STATE_BITS))
			   : packed;
		for (unsigned field = 0; field < FIELD_COUNT; field++) {
			ir_val state = fse_step(&s->fse, field, next[field],
						code_in(codes[i], field));

			if (i + 1 < VECTOR_WORDS)
				next[field] = ir_let(k, "state", state);
			else
				ir_set(k, states[field], state);
		}
	}
	ir_store4(k, s->job->scratch,
		  ir_add(vector, STATES_AFTER / VECTOR_WORDS), met);
	ir_set(k, packed, pack_fields(states, STATE_BITS));
}

/* A lane's part of the chain, in vectors of `scratch`. */
struct stretch {
	ir_val begin, end;
	ir_val first_states, last_states;
	ir_val has_path; /* states are stored for it, from an earlier start */
};

/* Follows a stretch to its end, or until it meets its earlier path. */
static void follow_stretch(const struct section *s,
			   const struct stretch *stretch)
{
	struct ir *k = s->k;
	ir_val vector = ir_var(k, "vector", stretch->begin);
	ir_val packed = ir_var(k, "packed", stretch->first_states);
	ir_val goes_on = ir_var(k, "goes_on", ir_truth(k, true));
	ir_val states[FIELD_COUNT];

	for (unsigned field = 0; field < FIELD_COUNT; field++)
		states[field] = ir_var(k, "state", state_in(packed, field));
	IR_DO_WHILE (k, goes_on) {
		follow_vector(s, vector, states, packed);
		ir_add_to(k, vector, 1);
		ir_set(k, goes_on, ir_lt(vector, stretch->end));
		IR_IF (k, ir_both(goes_on, stretch->has_path)) {
			ir_val word = ir_add(ir_mul(vector, VECTOR_WORDS),
					     STATES_AFTER);

			ir_set(k, goes_on,
			       ir_ne(ir_at(s->job->scratch, word), packed));
		}
	}
	ir_set(k, stretch->last_states,
	       ir_select(ir_eq(vector, stretch->end), packed,
			 stretch->last_states));
}

/* Stores the states that each sequence meets, and then the final states. */
static void follow_chain(const struct section *s, ir_val first_states)
{
	struct ir *k = s->k;
	ir_val lane = s->job->lane, first = ir_shr(s->chain, 2);
	ir_val vectors = ir_add(ir_shr(s->count, 2), 1);
	ir_val each = ir_shr(ir_add(vectors, IR_LANES - 1), 5);
	struct stretch stretch;

	stretch.begin = ir_let(k, "begin", ir_mad(lane, each, first));
	stretch.end = ir_let(
		k, "end",
		ir_min(ir_add(stretch.begin, each), ir_add(first, vectors)));
	stretch.first_states = ir_var(k, "first_states", first_states);
	stretch.last_states = ir_var(k, "last_states", first_states);
	stretch.has_path = ir_var(k, "has_path", ir_truth(k, false));

	ir_val has_work =
		ir_let(k, "has_work", ir_lt(stretch.begin, stretch.end));
	ir_val is_stale = ir_var(k, "is_stale", has_work);

	IR_DO_WHILE (k, ir_any(k, is_stale)) {
		IR_IF (k, is_stale) {
			follow_stretch(s, &stretch);
		}

		ir_val handed = ir_shuffle_up(k, stretch.last_states, 1);

		handed =
			ir_let(k, "handed",
			       ir_select(ir_eq(lane, 0), first_states, handed));
		ir_set(k, is_stale,
		       ir_both(has_work, ir_ne(handed, stretch.first_states)));
		ir_set(k, stretch.first_states, handed);
		ir_set(k, stretch.has_path, ir_truth(k, true));
	}
	ir_barrier(k);
}

static ir_val states_at(const struct section *s, ir_val step)
{
	return ir_let(s->k, "states",
		      ir_at(s->job->scratch,
			    ir_add(ir_add(s->chain, step), STATES_AFTER)));
}

/* Writes the bits of one sequence on each lane. */
static void write_row(const struct section *s, ir_val row)
{
	static const enum zstd_field state_order[] = { FIELD_OFFSET,
						       FIELD_MATCH,
						       FIELD_LITERALS };
	struct ir *k = s->k;
	ir_val place = ir_let(k, "place", ir_add(row, s->job->lane));
	ir_val step = ir_let(k, "step", ir_min(place, ir_sub(s->count, 1)));
	ir_val codes = ir_let(k, "codes",
			      ir_at(s->job->scratch, ir_add(s->chain, step)));
	ir_val states = states_at(s, step);
	ir_val is_last = ir_eq(step, 0);
	ir_val values[FIELD_COUNT];
	struct bit_field bits = { 0 };

	load_values(s, step, values);
	for (unsigned j = 0; j < FIELD_COUNT; j++) {
		enum zstd_field field = state_order[j];
		ir_val state = state_in(states, field);

		field_append(&bits, state,
			     ir_let(k, "bits",
				    fse_bits(&s->fse, field, state,
					     code_in(codes, field))),
			     FSE_LOG_MAX);
	}
	/* The last sequence only chooses the first states. */
	bits.words[0] = ir_select(is_last, 0, bits.words[0]);
	bits.count = ir_select(is_last, 0, bits.count);
	field_append(&bits, values[FIELD_LITERALS],
		     ir_let(k, "bits",
			    LENGTH_TABLE(s, literal_bits,
					 code_in(codes, FIELD_LITERALS))),
		     LITERAL_BITS_MAX);
	field_append(&bits, values[FIELD_MATCH],
		     ir_let(k, "bits",
			    LENGTH_TABLE(s, match_bits,
					 code_in(codes, FIELD_MATCH))),
		     ZSTD_MATCH_BITS);
	field_append(&bits, values[FIELD_OFFSET], code_in(codes, FIELD_OFFSET),
		     OFFSET_BITS_MAX);

	ir_val exists = ir_let(k, "exists", ir_lt(place, s->count));
	ir_val end = bits_reserve(&s->out, ir_select(exists, bits.count, 0));

	IR_IF (k, exists) {
		bits_put(&s->out, &bits, end);
	}
}

static void write_stream(const struct section *s)
{
	static const enum zstd_field final_order[] = { FIELD_MATCH,
						       FIELD_OFFSET,
						       FIELD_LITERALS };

	IR_FOR (s->k, row, 0, s->count, IR_LANES) {
		bits_make_room(&s->out, IR_LANES * SEQUENCE_BITS_MAX);
		write_row(s, row);
	}

	ir_val states = states_at(s, s->count);

	/* A state's highest bit is its table's size. */
	for (unsigned j = 0; j < FIELD_COUNT; j++) {
		ir_val state = state_in(states, final_order[j]);

		bits_add(&s->out, state, highest_bit(state));
	}
	bits_end_stream(&s->out);
}

static void write_count(const struct section *s)
{
	ir_val count = s->count;
	ir_val two_bytes =
		ir_add(ir_permute(count, 0, 0x4401), SEQUENCES_2_BYTES);
	ir_val three_bytes =
		ir_mad(ir_sub(count, SEQUENCES_3_BYTES), 256, 0xff);
	ir_val is_short = ir_lt(count, SEQUENCES_2_BYTES);
	ir_val is_long = ir_ge(count, SEQUENCES_3_BYTES);

	bits_add(&s->out,
		 ir_select(is_short, count,
			   ir_select(is_long, three_bytes, two_bytes)),
		 ir_select(is_short, 8, ir_select(is_long, 24, 16)));
}

static void write_sequences(const struct run_job *job)
{
	struct ir *k = job->k;
	struct section s = { .k = k, .job = job, .fse.k = k };
	ir_val first = ir_let(k, "first", BLOCK_FIELD(job, first_sequence));

	s.lengths = ir_shared(k, "lengths", sizeof(struct length_table));
	s.fse.symbols = ir_shared(k, "symbols", 4 * FIELD_COUNT * FSE_SYMBOLS);
	s.fse.states =
		ir_shared(k, "states", 2 * FIELD_COUNT * FSE_TABLE_STATES);
	s.fse.spare = ir_shared(k, "spare", FSE_SPARE_BYTES);
	s.count = ir_let(k, "count", BLOCK_FIELD(job, sequence_count));
	s.last_sequence = ir_let(k, "last_sequence",
				 ir_mad(ir_sub(ir_add(first, s.count), 1), 2,
					RUN_SCRATCH(job, parse.sequences, 4)));
	s.chain = ir_let(
		k, "chain",
		ir_add(ir_and(ir_mad(job->part, CHAIN_SPARE_WORDS, first), ~3u),
		       BLOCK_WORK(job, codes, 4)));
	s.out = block_open_section(job, BLOCK_SECTION(job, sequences),
				   STAGE_BYTES);

	write_count(&s);
	IR_IF (k, ir_ne(s.count, 0)) {
		count_codes(&s);
		follow_chain(&s, write_tables(&s));
		write_stream(&s);
	}
	bits_flush(&s.out);

	ir_val size = bits_bytes(&s.out);

	IR_IF (k, ir_eq(job->lane, 0)) {
		ir_set(k, BLOCK_SIZE(job, sequences), size);
	}
}

void kernel_zstd_sequences(struct ir *k)
{
	block_kernel(k, write_sequences);
}
