/* Solid runs through fs/codec, against a helper that is honest or is not. */
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "cpu_ref/words.h"
#include "gpu/protocol.h"
#include "tests/gpu/actor.h"
#include "tests/gpu/fixture.h"
#include "tests/unit/sample_pages.h"

enum {
	RUNS = GPU_SLOT_RUNS + 2,
	PAGES = RUN_PAGES / 2,
	BYTES = PAGES * PAGE_BYTES
};

/* What the first runs hold. All others are text. */
enum { NUMBERS = 1, NOISE = 2, FEW = 4 };

static struct stage *stage;
static uint8_t plain[RUNS][BYTES], encoded[RUNS][BYTES];
static struct encode_run runs[RUNS];
static bool cpu_is_slow;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap */
__typeof__(solid_encode_best) __real_solid_encode_best,
	__wrap_solid_encode_best;

int __wrap_solid_encode_best(const void *in, size_t size, int level,
			     uint64_t features, void *out,
			     struct solid_result *result)
{
	for (int i = 0; cpu_is_slow && i < 100; i++)
		pause_briefly();
	return __real_solid_encode_best(in, size, level, features, out, result);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int make_runs(void **state)
{
	uint64_t seed = 1, level = 0;

	(void)state;
	for (size_t i = 0; i < RUNS; i++)
		for (size_t at = 0; at < BYTES; at += PAGE_BYTES)
			sample_page(&seed,
				    i == NOISE ? SAMPLE_NOISE : SAMPLE_TEXT,
				    plain[i] + at);
	for (size_t at = 0; at < BYTES; at += 2) {
		level += sample_below(&seed, 61) - 30;
		word_store(plain[NUMBERS] + at, 2, false, level);
	}
	return 0;
}

static int set_up(void **state)
{
	(void)state;
	stage->cue = ACT_HONEST;
	stage->starts = stage->jobs = 0;
	cpu_is_slow = false;
	return (int)log_take_count();
}

/* Encodes the first runs, and asserts that each comes back but the noise. */
static void encode(struct codec *codec, struct solid_options options,
		   size_t count)
{
	static uint8_t back[BYTES];

	memset(encoded, 0xa5, sizeof(encoded));
	for (size_t i = 0; i < count; i++)
		runs[i] = (struct encode_run){ .plain = plain[i],
					       .plain_bytes = BYTES,
					       .pages = PAGES,
					       .out = encoded[i] };
	codec_encode_runs(codec, &options, runs, count);
	for (size_t i = 0; i < count; i++) {
		enum run_kind kind = i == NUMBERS && options.features
					     ? RUN_FILTERED
					     : RUN_SOLID;

		assert_int_equal(runs[i].err, i == NOISE ? -ENOSPC : 0);
		if (i == NOISE)
			continue;
		assert_int_equal(runs[i].result.kind, kind);
		assert_int_equal(encoding_find(kind, CODEC_ZSTD)
					 ->decode_solid(encoded[i],
							runs[i].result.size,
							back, BYTES),
				 0);
		assert_memory_equal(back, plain[i], BYTES);
	}
}

static const struct solid_options usual = { .level = 3,
					    .features = FEATURE_FILTER };

static void a_named_device_gets_every_run(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);
	struct codec *codec = must_open(ACCEL_CUDA, &tuning);

	(void)state;
	encode(codec, usual, RUNS);
	encode(codec,
	       (struct solid_options){ .level = 3, .urgency = CODEC_URGENT },
	       FEW);
	assert_int_equal(counts_of(codec).encoded[ACCEL_CUDA],
			 (RUNS + FEW) * PAGES);
	assert_int_equal(counts_of(codec).encoded[ACCEL_CPU], 0);
	codec_close(codec);
}

static void a_run_has_the_level_that_was_reached(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);
	struct codec *codec = must_open(ACCEL_CUDA, &tuning);

	(void)state;
	for (int level = 1; level <= 11; level++) {
		int jobs = stage->jobs;

		encode(codec, (struct solid_options){ .level = level }, 1);
		assert_int_equal(runs[0].level, MAX(level, 3));
		assert_int_equal(stage->jobs - jobs, level <= 9);
		assert_int_equal(codec_batch_runs(codec, level),
				 level <= 9 ? GPU_SLOT_RUNS : 1);
	}
	stage->cue = ACT_DIE;
	encode(codec, (struct solid_options){ .level = 1 }, 1);
	assert_int_equal(runs[0].level, 1);
	assert_logged_once("died");
	codec_close(codec);
}

static void no_wrong_frame_is_kept(void **state)
{
	static const enum act acts[] = { ACT_DO_NOTHING, ACT_FLIP_BYTE,
					 ACT_OTHER_PAGE, ACT_OTHER_PARAM,
					 ACT_FAR_OFFSET, ACT_HUGE_SIZE };
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);

	(void)state;
	for (size_t i = 0; i < ARRAY_COUNT(acts); i++) {
		stage->cue = ACT_HONEST;
		struct codec *codec = must_open(ACCEL_CUDA, &tuning);
		stage->cue = acts[i];
		encode(codec, usual, FEW);
		assert_int_equal(counts_of(codec).encoded[ACCEL_CUDA], 0);
		assert_int_equal(counts_of(codec).encoded[ACCEL_CPU],
				 FEW * PAGES);
		assert_logged_once("wrong result");
		codec_close(codec);
	}
}

static void
a_device_that_hangs_is_left_at_the_deadline_or_by_the_watchdog(void **state)
{
	struct codec_options mount = { .accel = ACCEL_CUDA,
				       .serves_mount = true };
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);
	struct solid_options hurried = usual;
	struct codec *codec;

	(void)state;
	assert_int_equal(codec_open_tuned(&mount, &tuning, &codec, NULL), 0);
	stage->cue = ACT_HANG;
	hurried.deadline_ns = monotonic_ns() + 20 * MS_NS;
	encode(codec, hurried, FEW);
	assert_int_equal(counts_of(codec).encoded[ACCEL_CPU], FEW * PAGES);
	codec_close(codec);

	stage->cue = ACT_HONEST;
	tuning.watchdog_ns = 0;
	codec = must_open(ACCEL_CUDA, &tuning);
	stage->cue = ACT_HANG;
	encode(codec, usual, 1);
	assert_logged_once("stopped answering");
	codec_close(codec);
}

static void a_slow_device_gets_one_run_at_a_time_on_a_mount(void **state)
{
	struct codec_options mount = { .accel = ACCEL_CUDA,
				       .serves_mount = true };
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);
	struct codec *codec;

	(void)state;
	tuning.job_ns = 1;
	assert_int_equal(codec_open_tuned(&mount, &tuning, &codec, NULL), 0);
	stage->jobs = 0;
	encode(codec, usual, FEW);
	assert_int_equal(stage->jobs, FEW);
	assert_int_equal(counts_of(codec).encoded[ACCEL_CUDA], FEW * PAGES);
	codec_close(codec);
}

static void auto_finds_a_fast_device_from_single_runs(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_AUTO);
	struct codec *codec = must_open(ACCEL_AUTO, &tuning);

	(void)state;
	cpu_is_slow = true;
	assert_int_equal(codec_batch_runs(codec, 3), 1);
	while (!counts_of(codec).encoded[ACCEL_CUDA])
		encode(codec, usual, 1);
	assert_int_not_equal(counts_of(codec).encoded[ACCEL_CPU], 0);
	assert_int_equal(codec_batch_runs(codec, 3), GPU_SLOT_RUNS);

	int jobs = stage->jobs;
	encode(codec,
	       (struct solid_options){ .level = 3, .urgency = CODEC_URGENT },
	       1);
	assert_int_equal(stage->jobs, jobs);
	codec_close(codec);
}

static void auto_stops_gathering_for_a_device_that_loses(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_AUTO);
	struct codec *codec = must_open(ACCEL_AUTO, &tuning);

	(void)state;
	while (codec_batch_runs(codec, 3) == 1)
		encode(codec, usual, 1);
	stage->cue = ACT_HANG;
	encode(codec, usual, GPU_SLOT_RUNS);
	assert_int_equal(codec_batch_runs(codec, 3), 1);
	assert_int_equal(codec_batch_runs(codec, 9), GPU_SLOT_RUNS);
	codec_close(codec);
}

#define TEST(name) cmocka_unit_test_setup(name, set_up)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(a_named_device_gets_every_run),
		TEST(a_run_has_the_level_that_was_reached),
		TEST(no_wrong_frame_is_kept),
		TEST(a_device_that_hangs_is_left_at_the_deadline_or_by_the_watchdog),
		TEST(a_slow_device_gets_one_run_at_a_time_on_a_mount),
		TEST(auto_finds_a_fast_device_from_single_runs),
		TEST(auto_stops_gathering_for_a_device_that_loses),
	};

	stage = actor_enter(argc, argv);
	return cmocka_run_group_tests(tests, make_runs, NULL);
}
