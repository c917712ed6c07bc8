/*
 * Runs the kernels that code a frame on made-up literals and sequences, which
 * reach cases that a search for matches would seldom produce. Each frame must
 * be the reference's, and libzstd must decode it. A test also reads the frame's
 * headers, to show that it met its case.
 */
#include <string.h>

#include "base/util.h"
#include "cpu_ref/solid.h"
#include "cpu_ref/zstd_format.h"
#include "cpu_ref/zstd_frame.h"
#include "ptxgen/kernels/bits.h"
#include "tests/kernels/check.h"
#include "tests/kernels/runs.h"

/* This is more than a warp has lanes, as zstd_frame adds up the runs' sizes. */
enum { BATCH_RUNS = 35 };

/* What the headers of a frame's last block say. */
struct headers {
	unsigned block_form, literals_form, streams;
	const uint8_t *tree;
	uint32_t sequence_count;
	unsigned table_forms[FIELD_COUNT];
};

struct fixture {
	struct runs runs;
	unsigned seed;
	/* The run that is being made. */
	struct zstd_plan plan;
	struct zstd_parse parse;
	struct zstd_block block;
	uint32_t bytes, waiting_literals;
	uint8_t text[RUN_BYTES];
	uint8_t frame[ZSTD_FRAME_BYTES_MAX], decoded[RUN_BYTES];
};

static void add_literal(struct fixture *f, uint32_t byte)
{
	struct zstd_block *block = &f->block;

	assert_in_range(f->bytes, 0, RUN_BYTES - 1);
	f->parse.literals[block->first_literal + block->literal_count++] = byte;
	f->text[f->bytes++] = byte;
	f->waiting_literals++;
}

static void add_literals(struct fixture *f, uint32_t count, uint32_t symbols)
{
	while (count--)
		add_literal(f, random_below(&f->seed, symbols));
}

static void add_match(struct fixture *f, uint32_t offset, uint32_t length)
{
	struct zstd_block *block = &f->block;

	assert_in_range(offset, 1, f->bytes);
	assert_in_range(f->bytes + length, 0, RUN_BYTES);
	f->parse.sequences[block->first_sequence + block->sequence_count++] =
		(struct zstd_sequence){ f->waiting_literals << ZSTD_MATCH_BITS |
						length,
					offset + 3 };
	f->waiting_literals = 0;
	for (; length; length--, f->bytes++)
		f->text[f->bytes] = f->text[f->bytes - offset];
}

static void end_block(struct fixture *f)
{
	struct zstd_block block = f->block;
	uint32_t end = block.first_literal + block.literal_count;
	uint32_t next = roundup(end, ZSTD_LITERALS_ALIGN);

	memset(f->parse.literals + end, 0, next - end);
	f->parse.blocks[f->plan.block_count] = block;
	f->plan.block_ends[f->plan.block_count++] = f->bytes;
	f->block = (struct zstd_block){
		.first_literal = next,
		.first_sequence = block.first_sequence + block.sequence_count,
	};
	f->waiting_literals = 0;
}

/* Starts a block after one of noise, so that it can begin with a match. */
static void add_history(struct fixture *f, uint32_t bytes)
{
	add_literals(f, bytes, 256);
	end_block(f);
}

static uint64_t little_endian(const uint8_t *bytes, unsigned count)
{
	uint64_t value = 0;

	while (count--)
		value = value << 8 | bytes[count];
	return value;
}

/* Returns where the sequences section starts. */
static const uint8_t *read_literals(const uint8_t *at, struct headers *h)
{
	static const unsigned plain_bytes[] = { 1, 2, 1, 3 },
			      coded_bytes[] = { 3, 3, 4, 5 };
	unsigned format = at[0] >> 2 & 3;

	h->literals_form = at[0] & 3;
	if (h->literals_form == FORM_COMPRESSED) {
		unsigned bytes = coded_bytes[format];

		h->streams = format ? 4 : 1;
		h->tree = at + bytes;
		return h->tree + (little_endian(at, bytes) >> (4 * bytes + 2));
	}

	unsigned bytes = plain_bytes[format];
	uint64_t count = little_endian(at, bytes) >> (bytes == 1 ? 3 : 4);

	return at + bytes + (h->literals_form == FORM_RLE ? 1 : count);
}

static void read_sequences(const uint8_t *at, struct headers *h)
{
	unsigned bytes = at[0] < 128 ? 1 : at[0] < 255 ? 2 : 3;
	uint32_t counts[] = { at[0], (at[0] & 127) << 8 | at[1],
			      little_endian(at + 1, 2) + 0x7f00 };

	h->sequence_count = counts[bytes - 1];
	for (unsigned field = 0; field < FIELD_COUNT && at[0]; field++)
		h->table_forms[field] = at[bytes] >> (6 - 2 * field) & 3;
}

static struct headers read_last_block(const uint8_t *frame)
{
	const uint8_t *at = frame + 5 + (1 << (frame[4] >> 6));
	struct headers h = { 0 };

	for (;;) {
		uint64_t header = little_endian(at, 3);

		at += 3;
		h.block_form = header >> 1 & 3;
		if (header & 1)
			break;
		at += h.block_form == FORM_RLE ? 1 : header >> 3;
	}
	if (h.block_form == FORM_COMPRESSED)
		read_sequences(read_literals(at, &h), &h);
	return h;
}

static void code_batch(struct fixture *f)
{
	struct runs *runs = &f->runs;
	uint32_t offset = 0;

	if (!runs->count)
		return;
	runs_launch(runs, KERNEL_zstd_sequences, KERNEL_zstd_frame);
	for (uint32_t i = 0; i < runs->count; i++) {
		const struct kernel_run *run = &runs->table[i];
		const uint8_t *text = runs_plain(runs, i);
		uint32_t bytes = zstd_plan_bytes(&run->plan);
		static uint8_t
			frame[ZSTD_FRAME_BYTES_MAX + KERNEL_PACKED_ALIGN];
		size_t size = zstd_ref_frame(text, &run->plan,
					     &runs->scratch[i].parse, frame);

		memset(frame + size, 0, KERNEL_PACKED_ALIGN);
		assert_int_equal(run->frame_bytes, size);
		assert_int_equal(run->offset, offset);
		assert_memory_equal(runs->packed + offset, frame,
				    kernel_packed_bytes(size));
		assert_int_equal(solid_decode(runs->packed + offset, size,
					      f->decoded, bytes),
				 0);
		assert_memory_equal(f->decoded, text, bytes);
		offset += kernel_packed_bytes(size);
	}
	runs_free(runs);
}

/* Queues the run for the device, and describes the reference's last block. */
static struct headers end_run(struct fixture *f)
{
	end_block(f);
	runs_add(&f->runs, f->text, &f->plan);

	struct kernel_run_scratch *scratch =
		&f->runs.scratch[f->runs.count - 1];

	memcpy(scratch->text, f->text, f->bytes);
	memset(scratch->text + f->bytes, 0, KERNEL_TEXT_PADDING);
	scratch->parse = f->parse;
	zstd_ref_frame(f->text, &f->plan, &f->parse, f->frame);
	f->plan = (struct zstd_plan){ 0 };
	f->block = (struct zstd_block){ 0 };
	f->bytes = 0;
	if (f->runs.count == BATCH_RUNS)
		code_batch(f);
	return read_last_block(f->frame);
}

/* A block with this match is compressed, whatever becomes of its literals. */
static void start_with_a_match(struct fixture *f)
{
	add_history(f, 8);
	add_match(f, 8, 100);
}

static void one_symbol_makes_an_rle_block(void **state)
{
	static const uint32_t sizes[] = { 1,   2,   128,   129,	  130,
					  255, 256, 65791, 65792, RUN_BYTES };
	struct fixture *f = *state;

	for (size_t i = 0; i < ARRAY_COUNT(sizes); i++) {
		add_literals(f, sizes[i], 1);
		assert_int_equal(end_run(f).block_form, FORM_RLE);
	}
	for (uint32_t other = 0; other < 300; other += 13) {
		for (uint32_t i = 0; i < 300; i++)
			add_literal(f, i == other);
		assert_int_equal(end_run(f).block_form, FORM_COMPRESSED);
	}
	code_batch(f);
}

static void literal_counts_at_each_header_size(void **state)
{
	static const uint32_t edges[] = { 32, 256, 1024, 4096, 16384 };
	static const uint32_t symbols[] = {
		[FORM_RAW] = 256, [FORM_RLE] = 1, [FORM_COMPRESSED] = 3
	};
	struct fixture *f = *state;

	for (size_t e = 0; e < ARRAY_COUNT(edges); e++) {
		for (uint32_t count = edges[e] - 1; count <= edges[e];
		     count++) {
			for (unsigned form = 0; form < 3; form++) {
				start_with_a_match(f);
				add_literals(f, count, symbols[form]);

				struct headers h = end_run(f);

				assert_int_equal(h.literals_form, form);
				if (form == FORM_COMPRESSED)
					assert_int_equal(h.streams,
							 count < 256 ? 1 : 4);
			}
		}
	}
	start_with_a_match(f);
	assert_int_equal(end_run(f).block_form, FORM_COMPRESSED);
	code_batch(f);
}

static void all_256_symbols_alike(void **state)
{
	struct fixture *f = *state;

	for (uint32_t i = 0; i < RUN_BYTES; i++)
		add_literal(f, i);
	assert_int_equal(end_run(f).block_form, FORM_RAW);

	start_with_a_match(f);
	for (uint32_t i = 0; i < 4096; i++)
		add_literal(f, i);

	struct headers h = end_run(f);

	assert_int_equal(h.block_form, FORM_COMPRESSED);
	assert_int_equal(h.literals_form, FORM_RAW);
	code_batch(f);
}

/* Adds the symbols below `last` equally often, and `last` `extra` times. */
static struct headers equal_weights(struct fixture *f, uint32_t last,
				    uint32_t extra)
{
	start_with_a_match(f);
	for (uint32_t i = 0; i < 16 * last; i++)
		add_literal(f, i % last);
	while (extra--)
		add_literal(f, last);
	return end_run(f);
}

/* FSE cannot code weights that are all equal, and only 128 fit without it. */
static void equal_weights_are_direct_or_impossible(void **state)
{
	struct fixture *f = *state;

	assert_int_equal(equal_weights(f, 1, 16).tree[0], 127 + 1);
	assert_int_equal(equal_weights(f, 127, 16).tree[0], 127 + 127);
	assert_int_equal(equal_weights(f, 128, 16 * 128).tree[0], 127 + 128);
	assert_int_equal(equal_weights(f, 192, 16 * 64).literals_form,
			 FORM_RAW);
	assert_in_range(equal_weights(f, 129, 16 * 128).tree[0], 1, 127);
	assert_in_range(equal_weights(f, 255, 16 * 256).tree[0], 1, 127);
	code_batch(f);
}

/* libzstd accepts codes of 12 bits, so its decoder does not prove the limit. */
static unsigned longest_direct_code(const uint8_t *tree)
{
	uint32_t places = 0;

	assert_in_range(tree[0], 128, 255);
	for (unsigned i = 0; i < tree[0] - 127u; i++)
		places += (1u << (tree[1 + i / 2] >> (i % 2 ? 0 : 4) & 15)) / 2;
	return 32 - __builtin_clz(places);
}

/* With Fibonacci numbers as counts, each symbol's best code is a bit longer. */
static void codes_stop_at_the_length_limit(void **state)
{
	struct fixture *f = *state;

	for (uint32_t symbols = 11; symbols <= 14; symbols++) {
		for (uint32_t s = 0, count = 1, next = 1; s < symbols; s++) {
			for (uint32_t i = 0; i < count; i++)
				add_literal(f, s);
			next += count;
			count = next - count;
		}
		assert_int_equal(longest_direct_code(end_run(f).tree),
				 MIN(symbols - 1, 11));
	}

	/* The rare symbols come together, and fill whole tiles with 11 bits. */
	for (uint32_t i = 0; i < 8 * 249; i++)
		add_literal(f, 7 + i % 249);
	while (f->bytes < RUN_BYTES)
		add_literal(f, __builtin_ctz(64 + random_below(&f->seed, 64)));
	assert_int_equal(end_run(f).literals_form, FORM_COMPRESSED);
	code_batch(f);
}

static void sequence_counts_at_each_boundary(void **state)
{
	/* The header grows at 128 and 0x7f00. A lane takes 4 at a time. */
	static const uint32_t edges[] = { 2, 4, 33, 128, 256, 0x7f00 };
	struct fixture *f = *state;

	for (size_t e = 0; e < ARRAY_COUNT(edges); e++) {
		for (uint32_t count = edges[e] - 1; count <= edges[e];
		     count++) {
			add_history(f, 16);
			add_match(f, 16, 100);
			for (uint32_t i = 1; i < count; i++) {
				add_literals(f, !random_below(&f->seed, 4), 4);
				add_match(f, 1 + random_below(&f->seed, 16),
					  3 + random_below(&f->seed, 2));
			}
			assert_int_equal(end_run(f).sequence_count, count);
		}
	}
	code_batch(f);
}

static void a_field_with_one_code_is_rle(void **state)
{
	struct fixture *f = *state;

	for (unsigned varied = 0; varied < 1 << FIELD_COUNT; varied++) {
		add_history(f, 64);
		for (uint32_t i = 0; i < 100; i++) {
			unsigned odd = i % 2 ? varied : 0;

			add_literals(f, odd & 1 << FIELD_LITERALS ? 2 : 1, 256);
			add_match(f, odd & 1 << FIELD_OFFSET ? 9 : 40,
				  odd & 1 << FIELD_MATCH ? 9 : 40);
		}

		struct headers h = end_run(f);

		for (unsigned field = 0; field < FIELD_COUNT; field++)
			assert_int_equal(h.table_forms[field],
					 varied >> field & 1 ? FORM_COMPRESSED
							     : FORM_RLE);
	}
	code_batch(f);
}

/*
 * Chains of one likely symbol never meet, so the lanes must take turns. With
 * the most sequences that a run can have, no kernel loops more often than this.
 */
static void the_most_sequences_in_a_skewed_chain(void **state)
{
	struct fixture *f = *state;

	add_literal(f, 'a');
	add_literal(f, 'b');
	while (f->bytes + 3 <= RUN_BYTES)
		add_match(f, 2, 3);
	assert_int_equal(end_run(f).sequence_count, RUN_BYTES / 3);
	code_batch(f);
}

/* Fills a block with two symbols, and copies `length` bytes after every 20. */
static struct headers
matches_among_cheap_literals(struct fixture *f, uint32_t start, uint32_t length)
{
	add_history(f, start);
	while (f->bytes < 3000) {
		add_literals(f, 20, 2);
		add_match(f, 1 + random_below(&f->seed, f->bytes - start),
			  length);
	}
	return end_run(f);
}

static void matches_that_do_not_pay_are_left_out(void **state)
{
	struct fixture *f = *state;

	/* The block's text is read in vectors, from any alignment. */
	for (uint32_t start = 1; start <= 16; start++) {
		struct headers h = matches_among_cheap_literals(f, start, 4);

		assert_int_equal(h.literals_form, FORM_COMPRESSED);
		assert_int_equal(h.sequence_count, 0);
	}
	/* The first of these is tried without its matches, in vain. */
	assert_int_not_equal(
		matches_among_cheap_literals(f, 5, 13).sequence_count, 0);
	assert_int_not_equal(
		matches_among_cheap_literals(f, 5, 40).sequence_count, 0);
	code_batch(f);
}

/* Whether a value is the first or the last that has its code. */
static bool is_code_edge(enum zstd_field field, uint32_t value)
{
	return !value ||
	       zstd_code_of(field, value - 1) != zstd_code_of(field, value + 1);
}

static void each_length_code_at_both_ends(void **state)
{
	struct fixture *f = *state;

	for (uint32_t count = 0; count <= 65536; count++) {
		if (!is_code_edge(FIELD_LITERALS, count))
			continue;
		if (f->bytes + count + 8 > RUN_BYTES)
			assert_int_equal(end_run(f).block_form,
					 FORM_COMPRESSED);
		if (!f->bytes)
			add_history(f, 4);
		add_literals(f, count, 16);
		add_match(f, 4, 4);
	}
	for (uint32_t length = 3; length < ZSTD_SEGMENT_BYTES; length++)
		if (is_code_edge(FIELD_MATCH, length - 3))
			add_match(f, 1000, length);
	add_match(f, 1000, ZSTD_SEGMENT_BYTES);
	assert_int_equal(end_run(f).block_form, FORM_COMPRESSED);
	code_batch(f);
}

static void each_offset_code_and_the_widest_sequence(void **state)
{
	struct fixture *f = *state;

	/* Many like sequences make the widest one's three states dear too. */
	add_literals(f, 4, 16);
	for (uint32_t i = 0; i < 5000; i++)
		add_match(f, 4, 3);
	add_literals(f, 100000, 16);
	add_match(f, f->bytes, ZSTD_SEGMENT_BYTES);
	for (uint32_t value = 4; value <= 65536; value *= 2) {
		add_match(f, value - 3, 4);
		add_match(f, MIN(2 * value - 4, f->bytes), 4);
	}
	assert_int_equal(end_run(f).block_form, FORM_COMPRESSED);

	add_literals(f, RUN_BYTES - 3, 16);
	add_match(f, RUN_BYTES - 3, 3);
	assert_int_equal(end_run(f).block_form, FORM_COMPRESSED);
	code_batch(f);
}

/* A number below 2^bits, in which each bit length is about as likely. */
static uint32_t of_any_size(struct fixture *f, uint32_t bits)
{
	return random_below(&f->seed, 1u << random_below(&f->seed, bits + 1));
}

static void add_random_block(struct fixture *f, uint32_t end)
{
	uint32_t literal_bits = random_below(&f->seed, 10);
	uint32_t match_bits = random_below(&f->seed, 10);
	uint32_t symbol_bits = random_below(&f->seed, 10);
	uint32_t spacing = 1 + of_any_size(f, 4), first = of_any_size(f, 8);

	while (f->bytes < end) {
		uint32_t count = of_any_size(f, literal_bits) + !f->bytes;
		uint32_t length = 3 + of_any_size(f, match_bits);

		for (; count && f->bytes < end; count--)
			add_literal(
				f,
				first + spacing * of_any_size(f, symbol_bits));
		if (f->bytes + length <= end)
			add_match(f, 1 + of_any_size(f, 17) % f->bytes, length);
		else if (f->bytes < end)
			add_literal(f, first);
	}
}

static void random_blocks(void **state)
{
	struct fixture *f = *state;

	for (size_t run = samples_wanted_runs(BATCH_RUNS); run; run--) {
		uint32_t blocks =
			1 + random_below(&f->seed, ZSTD_RUN_BLOCKS_MAX);

		for (uint32_t i = 0; i < blocks; i++) {
			if (i)
				end_block(f);
			add_random_block(f, f->bytes + 1 + of_any_size(f, 13) +
						    of_any_size(f, 12));
		}
		end_run(f);
	}
	code_batch(f);
}

/* No parse is known to overflow a section, so this drives the writer itself. */
static void bits_past_the_capacity_are_counted_and_dropped(void **state)
{
	enum { FIRST = 3, CAPACITY = 50, ROWS = 20, WORDS = 400 };
	struct ir *k = allocated(ir_create("overflow"));
	ir_val memory = ir_buffer(k, "memory");
	uint32_t words[WORDS] = { 0 };

	(void)state;
	IR_IF (k, ir_eq(ir_warp(k), 0)) {
		struct bit_writer out =
			bits_open(k, 256, memory, IR_V(FIRST), IR_V(CAPACITY));

		IR_FOR (k, row, 0, ROWS, 1) {
			struct bit_field field = { 0 };

			field_append(&field, ir_mad(row, IR_LANES, ir_lane(k)),
				     IR_V(16), 16);
			bits_make_room(&out, 16 * IR_LANES);
			bits_add_each(&out, &field);
		}
		bits_flush(&out);

		ir_val bytes = bits_bytes(&out);

		IR_IF (k, ir_eq(ir_lane(k), 0)) {
			ir_set(k, ir_at(memory, 0), bytes);
		}
	}
	assert_null(ir_finish(k));
	device_run(k, words, WORDS);
	ir_destroy(k);
	assert_int_equal(words[0], 2 * ROWS * IR_LANES);
	for (uint32_t i = 0; FIRST + i < WORDS; i++)
		assert_int_equal(words[FIRST + i],
				 i < CAPACITY ? (2 * i + 1) << 16 | 2 * i : 0);
}

static int set_up(void **state)
{
	struct fixture *f = allocated(calloc(1, sizeof(*f)));

	f->seed = 1;
	*state = f;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	runs_free(&f->runs);
	free(f);
	return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(one_symbol_makes_an_rle_block),
		TEST(literal_counts_at_each_header_size),
		TEST(all_256_symbols_alike),
		TEST(equal_weights_are_direct_or_impossible),
		TEST(codes_stop_at_the_length_limit),
		TEST(sequence_counts_at_each_boundary),
		TEST(a_field_with_one_code_is_rle),
		TEST(the_most_sequences_in_a_skewed_chain),
		TEST(matches_that_do_not_pay_are_left_out),
		TEST(each_length_code_at_both_ends),
		TEST(each_offset_code_and_the_widest_sequence),
		TEST(random_blocks),
		cmocka_unit_test(
			bits_past_the_capacity_are_counted_and_dropped),
	};

	device_open();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
