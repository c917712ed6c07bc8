/*
 * Runs all the zstd kernels, and compares each stage with its serial reference.
 * libzstd decodes every frame.
 */
#include <string.h>

#include "base/util.h"
#include "cpu_ref/filter.h"
#include "cpu_ref/solid.h"
#include "cpu_ref/zstd_frame.h"
#include "cpu_ref/zstd_search.h"
#include "tests/kernels/check.h"
#include "tests/kernels/runs.h"

/* Small batches keep the simulator's memory small. */
enum { BATCH_RUNS = 16 };

/*
 * What the sequences of a test had, so that it can show that it met its case.
 */
struct seen {
	uint32_t sequences, longest_match, most_literals, farthest;
	uint32_t repeats[2][4]; /* by whether it has literals, and by code */
	uint32_t frame_bytes;
};

struct fixture {
	struct runs runs;
	struct seen seen;
	unsigned seed;
	uint8_t plain[RUN_BYTES], text[RUN_BYTES], decoded[RUN_BYTES];
	uint8_t frame[ZSTD_FRAME_BYTES_MAX];
	struct zstd_parse parse;
};

static void note_sequence(struct seen *seen, struct zstd_sequence s)
{
	uint32_t literals = s.lengths >> ZSTD_MATCH_BITS;

	seen->sequences++;
	seen->most_literals = MAX(seen->most_literals, literals);
	seen->longest_match =
		MAX(seen->longest_match, s.lengths % (1 << ZSTD_MATCH_BITS));
	if (s.offset_value <= 3)
		seen->repeats[literals > 0][s.offset_value]++;
	else
		seen->farthest = MAX(seen->farthest, s.offset_value - 3);
}

static void assert_block(struct fixture *f, const struct zstd_parse *got,
			 uint32_t index)
{
	const struct zstd_block *block = &f->parse.blocks[index];

	assert_int_equal(got->blocks[index].first_sequence,
			 block->first_sequence);
	for (uint32_t i = 0; i < block->sequence_count; i++) {
		uint32_t at = block->first_sequence + i;
		struct zstd_sequence a = got->sequences[at],
				     b = f->parse.sequences[at];

		if (a.lengths != b.lengths || a.offset_value != b.offset_value)
			FAIL("sequence %u of block %u is %#x %u, not %#x %u", i,
			     index, a.lengths, a.offset_value, b.lengths,
			     b.offset_value);
		note_sequence(&f->seen, b);
	}
	assert_memory_equal(&got->blocks[index], block, sizeof(*block));
	assert_memory_equal(got->literals + block->first_literal,
			    f->parse.literals + block->first_literal,
			    roundup(block->literal_count, ZSTD_LITERALS_ALIGN));
}

static void assert_run(struct fixture *f, uint32_t index)
{
	const struct kernel_run *run = &f->runs.table[index];
	const struct kernel_run_scratch *scratch = &f->runs.scratch[index];
	uint32_t bytes = zstd_plan_bytes(&run->plan);

	filter_ref_apply(runs_plain(&f->runs, index), bytes, run->filter,
			 f->text);
	if (memcmp(scratch->text, f->text, bytes) != 0)
		FAIL("filter %#x is wrong on %u bytes", run->filter, bytes);
	assert_int_equal(zstd_ref_parse(f->text, &run->plan, &f->parse), 0);
	for (uint32_t i = 0; i < run->plan.block_count; i++)
		assert_block(f, &scratch->parse, i);

	size_t size = zstd_ref_frame(f->text, &run->plan, &f->parse, f->frame);

	assert_int_equal(solid_decode(f->frame, size, f->decoded, bytes), 0);
	assert_memory_equal(f->decoded, f->text, bytes);
	assert_int_equal(run->frame_bytes, size);
	assert_in_range(run->offset, 0, index * KERNEL_FRAME_ROOM);
	assert_memory_equal(f->runs.packed + run->offset, f->frame, size);
	f->seen.frame_bytes += size;
}

static void encode_batch(struct fixture *f)
{
	if (!f->runs.count)
		return;
	runs_launch(&f->runs, KERNEL_zstd_filter, KERNEL_COUNT - 1);
	for (uint32_t i = 0; i < f->runs.count; i++)
		assert_run(f, i);
	runs_free(&f->runs);
}

/* Queues the start of `f->plain` as a run. */
static void add_planned(struct fixture *f, const struct zstd_plan *plan,
			uint8_t filter)
{
	runs_add(&f->runs, f->plain, plan);
	f->runs.table[f->runs.count - 1].filter = filter;
	if (f->runs.count == BATCH_RUNS)
		encode_batch(f);
}

static void add(struct fixture *f, uint32_t bytes, uint32_t depth)
{
	add_planned(f, &(struct zstd_plan){ depth, 1, { bytes } }, FILTER_NONE);
}

/* Repeats earlier bytes as a decoder does, so that the ranges may overlap. */
static void plant(struct fixture *f, uint32_t at, uint32_t offset,
		  uint32_t length)
{
	for (uint32_t i = at; i < at + length; i++)
		f->plain[i] = f->plain[i - offset];
}

/* Noise with matches of every size, half of them at a recent offset. */
static void fill_with_matches(struct fixture *f, uint32_t bytes)
{
	uint32_t recent[4] = { 1, 1, 1, 1 };

	random_fill(&f->seed, f->plain, bytes);
	for (uint32_t at = 1; at < bytes;) {
		uint32_t *offset = &recent[random_below(&f->seed, 4)];
		uint32_t reach = 2u << random_below(&f->seed, 17);
		uint32_t length =
			3 +
			random_below(&f->seed, 2u << random_below(&f->seed, 6));

		if (random_below(&f->seed, 2))
			*offset = 1 + random_below(&f->seed, MIN(at, reach));
		plant(f, at, *offset, MIN(length, bytes - at));
		at += length + random_below(&f->seed, 3);
	}
}

static void add_tree(struct fixture *f, const char *path)
{
	size_t count = samples_wanted_runs(3);
	uint8_t *runs = samples_read_runs(path, &count);

	for (size_t i = 0; i < count; i++) {
		memcpy(f->plain, runs + i * RUN_BYTES, RUN_BYTES);
		add(f, RUN_BYTES, i % 3 ? ZSTD_DEPTH_MIN : 5);
	}
	add(f, RUN_BYTES / 4, ZSTD_DEPTH_MAX);
	free(runs);
}

static void real_files(void **state)
{
	struct fixture *f = *state;

	add_tree(f, samples_source_tree());
	if (samples_binary_tree())
		add_tree(f, samples_binary_tree());
	encode_batch(f);
}

static void sizes_around_each_boundary(void **state)
{
	static const uint32_t edges[] = { 3, 16, 32, 256, ZSTD_SEGMENT_BYTES };
	struct fixture *f = *state;

	for (size_t e = 0; e < ARRAY_COUNT(edges); e++) {
		for (uint32_t bytes = edges[e] - 2; bytes <= edges[e] + 4;
		     bytes++) {
			fill_with_matches(f, bytes);
			if (bytes % 2)
				memset(f->plain + bytes / 2, 0, bytes);
			add(f, bytes, ZSTD_DEPTH_MIN);
		}
	}
	fill_with_matches(f, RUN_BYTES - 1);
	add(f, RUN_BYTES - 1, ZSTD_DEPTH_MIN);
	encode_batch(f);
}

static void one_symbol_gives_the_longest_matches(void **state)
{
	struct fixture *f = *state;

	memset(f->plain, 'a', RUN_BYTES);
	add(f, RUN_BYTES, ZSTD_DEPTH_MIN);
	f->plain[0] = 'b';
	add(f, RUN_BYTES, ZSTD_DEPTH_MAX);
	encode_batch(f);
	assert_int_equal(f->seen.longest_match, ZSTD_SEGMENT_BYTES);
}

static void noise_is_stored_raw(void **state)
{
	struct fixture *f = *state;

	random_fill(&f->seed, f->plain, RUN_BYTES);
	add(f, RUN_BYTES, ZSTD_DEPTH_MIN);
	encode_batch(f);
	assert_int_equal(f->seen.frame_bytes,
			 RUN_BYTES + ZSTD_FRAME_HEADER_BYTES_MAX +
				 ZSTD_BLOCK_HEADER_BYTES);
}

static void literals_carry_across_segments(void **state)
{
	struct fixture *f = *state;

	random_fill(&f->seed, f->plain, RUN_BYTES);
	plant(f, RUN_BYTES - 2000, 100, 2000);
	add(f, RUN_BYTES, ZSTD_DEPTH_MIN);
	encode_batch(f);
	assert_in_range(f->seen.most_literals, 65536, RUN_BYTES);
}

/* A link holds 16 bits, so an offset beyond them takes two links or more. */
static void the_farthest_offsets(void **state)
{
	static const uint32_t gaps[] = { 65535, 65536, 65500 };
	struct fixture *f = *state;

	for (size_t i = 0; i < ARRAY_COUNT(gaps); i++) {
		memset(f->plain, 0, RUN_BYTES);
		random_fill(&f->seed, f->plain, 64);
		memcpy(f->plain + gaps[i], f->plain, 6);
		memcpy(f->plain + 2 * gaps[i], f->plain,
		       MIN(64, RUN_BYTES - 2 * gaps[i]));
		add(f, RUN_BYTES, ZSTD_DEPTH_MIN);
	}
	encode_batch(f);
	assert_int_equal(f->seen.farthest, 2 * 65500);
}

/* The lengths are those on each side of where a length's code changes. */
static void lengths_at_each_code_boundary(void **state)
{
	struct fixture *f = *state;
	uint32_t at = 64;

	random_fill(&f->seed, f->plain, RUN_BYTES);
	for (uint32_t length = 0; length < 134; length++) {
		at += length;
		plant(f, at, 20 + length % 40, length + ZSTD_MATCH_MIN);
		at += length + ZSTD_MATCH_MIN;
	}
	for (uint32_t power = 256; power < ZSTD_SEGMENT_BYTES; power *= 2) {
		for (uint32_t length = power - 1; length <= power; length++) {
			at = roundup(at, ZSTD_SEGMENT_BYTES);
			plant(f, at, 40, length + ZSTD_MATCH_MIN);
			at += 2 * length + ZSTD_MATCH_MIN;
			plant(f, at, 50, 8);
		}
	}
	add(f, at + 8, ZSTD_DEPTH_MIN);
	encode_batch(f);
	assert_in_range(f->seen.sequences, 134, 200);
}

/* Each byte comes four times, which makes a match of 3 or 4 bytes. */
static void the_densest_sequences(void **state)
{
	struct fixture *f = *state;

	for (uint32_t at = 0; at < RUN_BYTES; at += 4)
		memset(f->plain + at, (int)random_below(&f->seed, 256), 4);
	add(f, RUN_BYTES, ZSTD_DEPTH_MIN);
	encode_batch(f);
	assert_in_range(f->seen.sequences, RUN_BYTES / 5, ZSTD_SEQUENCES_MAX);
}

static void blocks_of_any_size(void **state)
{
	struct fixture *f = *state;

	for (uint32_t count = 1; count <= ZSTD_RUN_BLOCKS_MAX; count++) {
		struct zstd_plan plan = { ZSTD_DEPTH_MIN + count % 3,
					  count,
					  { 0 } };
		uint32_t end = 0;

		for (uint32_t i = 0; i < count; i++) {
			uint32_t most = 1u << random_below(&f->seed, 14);

			plan.block_ends[i] = end +=
				1 + random_below(&f->seed, most);
		}
		fill_with_matches(f, end);
		add_planned(f, &plan, FILTER_NONE);
	}
	encode_batch(f);
}

static void the_most_segments_and_every_repeat_code(void **state)
{
	struct fixture *f = *state;
	struct zstd_plan plan = { ZSTD_DEPTH_MIN, ZSTD_RUN_BLOCKS_MAX, { 0 } };

	for (uint32_t i = 0; i < ZSTD_RUN_BLOCKS_MAX; i++)
		plan.block_ends[i] = (i + 1) * (ZSTD_SEGMENT_BYTES + 1);
	plan.block_ends[ZSTD_RUN_BLOCKS_MAX - 1] = RUN_BYTES;
	fill_with_matches(f, RUN_BYTES);
	add_planned(f, &plan, FILTER_NONE);
	encode_batch(f);
	for (uint32_t code = 1; code <= 3; code++)
		assert_int_not_equal(f->seen.repeats[true][code], 0);
	for (uint32_t code = 1; code <= 2; code++)
		assert_int_not_equal(f->seen.repeats[false][code], 0);
}

static void add_filtered(struct fixture *f, uint8_t filter, uint32_t bytes)
{
	struct zstd_plan plan = { .depth = ZSTD_DEPTH_MIN };
	uint32_t column = filter_words(filter, bytes);

	for (uint32_t i = 0; i < filter_width(filter); i++)
		plan.block_ends[plan.block_count++] = (i + 1) * column;
	if (zstd_plan_bytes(&plan) < bytes)
		plan.block_ends[plan.block_count++] = bytes;
	fill_with_matches(f, bytes);
	add_planned(f, &plan, filter);
}

static void every_filter(void **state)
{
	struct fixture *f = *state;

	for (unsigned filter = 0; filter <= UINT8_MAX; filter++)
		if (filter_is_valid(filter))
			add_filtered(f, filter,
				     300 + random_below(&f->seed, 16));
	for (unsigned log2 = 0; log2 <= FILTER_WIDTH_LOG2; log2++)
		add_filtered(f, FILTER_DIFFERENCE_2 | log2,
			     2 * ZSTD_SEGMENT_BYTES + 11);
	add_filtered(f, FILTER_DIFFERENCE | 5 << FILTER_PHASE_SHIFT | 3,
		     RUN_BYTES);
	encode_batch(f);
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
		TEST(real_files),
		TEST(sizes_around_each_boundary),
		TEST(one_symbol_gives_the_longest_matches),
		TEST(noise_is_stored_raw),
		TEST(literals_carry_across_segments),
		TEST(the_farthest_offsets),
		TEST(lengths_at_each_code_boundary),
		TEST(the_densest_sequences),
		TEST(blocks_of_any_size),
		TEST(the_most_segments_and_every_repeat_code),
		TEST(every_filter),
	};

	device_open();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
