/* fs/codec against a helper that hangs, dies, lies, or is fast or slow. */
#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/thread.h"
#include "fs/codec/routing.h"
#include "gpu/protocol.h"
#include "tests/gpu/actor.h"
#include "tests/gpu/fixture.h"

enum { PAGES = ROUTING_PAGES_MIN };

static struct stage *stage;
static struct work work;
static atomic_bool cpu_is_slow;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap */
void __real_page_encode(const uint8_t *plain, enum codec_set codecs,
			struct page_history *history, struct page_info *info,
			uint8_t *out);

/* Beside this CPU the actor, which does not call page_encode(), is fast. */
void __wrap_page_encode(const uint8_t *plain, enum codec_set codecs,
			struct page_history *history, struct page_info *info,
			uint8_t *out)
{
	if (cpu_is_slow)
		pause_briefly();
	__real_page_encode(plain, codecs, history, info, out);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int set_up(void **state)
{
	(void)state;
	stage->cue = ACT_HONEST;
	stage->starts = stage->jobs = stage->pid = 0;
	cpu_is_slow = false;
	log_take_count();
	work = work_make(PAGES, 1);
	return 0;
}

/* No test may leave an unread log line, or a helper, even as a zombie. */
static int tear_down(void **state)
{
	(void)state;
	work_free(&work);
	return waitpid(-1, NULL, WNOHANG) != -1 || log_take_count();
}

static bool helper_is_gone(void)
{
	return kill(stage->pid, 0) && errno == ESRCH;
}

static void encode_until_device_does(struct codec *codec)
{
	uint64_t before = counts_of(codec).encoded[ACCEL_CUDA];

	while (counts_of(codec).encoded[ACCEL_CUDA] == before)
		work_encode(&work, codec, CODEC_BULK);
}

static void named_device_gets_all_but_small_reads(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);
	struct codec *codec = must_open(ACCEL_CUDA, &tuning);
	struct work large = work_make(GPU_SLOT_PAGES + 5, 2);
	struct work small = work_make(CODEC_LARGE_READ_PAGES - 1, 3);

	(void)state;
	assert_int_equal(codec_batch_pages(codec), GPU_SLOT_PAGES);
	assert_int_equal(codec_encode(codec, NULL, 0, CODEC_BULK, NULL), 0);
	work_encode(&small, codec, CODEC_URGENT);
	work_encode(&large, codec, CODEC_BULK);
	assert_int_equal(work_decode(&small, codec, CODEC_URGENT), 0);
	assert_int_equal(work_decode(&small, codec, CODEC_BULK), 0);
	assert_int_equal(work_decode(&large, codec, CODEC_BULK), 0);

	struct codec_counts counts = counts_of(codec);
	assert_int_equal(counts.encoded[ACCEL_CPU], 0);
	assert_int_equal(counts.encoded[ACCEL_CUDA], small.count + large.count);
	assert_int_equal(counts.decoded[ACCEL_CPU], small.count);
	assert_int_equal(counts.decoded[ACCEL_CUDA], small.count + large.count);
	codec_close(codec);
	work_free(&large);
	work_free(&small);
}

static void a_large_read_uses_a_named_device_until_it_hangs(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);
	struct codec *codec = must_open(ACCEL_CUDA, &tuning);

	(void)state;
	work_encode(&work, codec, CODEC_BULK);
	assert_int_equal(work_decode(&work, codec, CODEC_URGENT), 0);
	assert_int_equal(counts_of(codec).decoded[ACCEL_CUDA], PAGES);
	codec_close(codec);

	tuning.watchdog_ns = 0;
	codec = must_open(ACCEL_CUDA, &tuning);
	stage->cue = ACT_HANG;
	assert_int_equal(work_decode(&work, codec, CODEC_URGENT), 0);
	assert_int_equal(counts_of(codec).decoded[ACCEL_CPU], PAGES);
	WAIT_UNTIL(helper_is_gone());
	assert_logged_once("stopped answering");
	codec_close(codec);
}

static struct codec *open_for_mount(const struct codec_tuning *tuning)
{
	struct codec_options options = { .accel = ACCEL_CUDA,
					 .serves_mount = true };
	struct codec *codec = NULL;
	struct why why;

	assert_int_equal(codec_open_tuned(&options, tuning, &codec, &why), 0);
	return codec;
}

static void encode_soon(struct codec *codec)
{
	uint64_t before = counts_of(codec).encoded[ACCEL_CPU];

	codec_encode_by(codec, monotonic_ns() + 20 * MS_NS, CODECS_AUTO,
			work.pages, PAGES, CODEC_URGENT, work.encoded);
	assert_int_equal(counts_of(codec).encoded[ACCEL_CPU], before + PAGES);
}

/* The watchdog is an hour away, so only deadlines let these calls return. */
static void a_deadline_ends_the_wait_for_an_answer_or_a_slot(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);

	(void)state;
	tuning.read_ns = 20 * MS_NS;
	struct codec *codec = open_for_mount(&tuning);
	assert_int_equal(codec_batch_pages(codec), GPU_SLOT_PAGES);
	work_encode(&work, codec, CODEC_BULK);
	stage->cue = ACT_HANG;
	assert_int_equal(work_decode(&work, codec, CODEC_URGENT), 0);
	for (unsigned i = 0; i <= tuning.slots; i++)
		encode_soon(codec);

	/* Lateness is no fault, so the same helper goes on. */
	stage->cue = ACT_HONEST;
	encode_until_device_does(codec);
	assert_int_equal(stage->starts, 1);
	codec_close(codec);
}

static void a_deadline_ends_the_wait_for_a_start(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);

	(void)state;
	tuning.idle_ns = 20 * MS_NS;
	struct codec *codec = open_for_mount(&tuning);
	WAIT_UNTIL(helper_is_gone());
	stage->cue = ACT_HANG_AT_START;
	encode_soon(codec);
	codec_close(codec);
}

static void a_slow_device_gets_a_batch_in_short_jobs(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);

	(void)state;
	tuning.job_ns = 1;
	struct codec *codec = open_for_mount(&tuning);
	assert_int_equal(codec_batch_pages(codec), 128);
	stage->jobs = 0;
	work_encode(&work, codec, CODEC_BULK);
	assert_in_range(stage->jobs, 2, PAGES);
	assert_int_equal(work_decode(&work, codec, CODEC_BULK), 0);
	assert_int_equal(counts_of(codec).encoded[ACCEL_CUDA], PAGES);
	assert_int_equal(counts_of(codec).decoded[ACCEL_CUDA], PAGES);
	codec_close(codec);
}

static const char *const complaints[ACT_COUNT] = {
	[ACT_HANG] = "stopped answering",
	[ACT_DIE] = "died",
	[ACT_ERROR] = "xxx",
	[ACT_BABBLE] = "nonsense",
	[ACT_SHRINK_MEMORY] = "xxx",
};

static void survive(enum act act, enum gpu_direction direction)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);

	stage->cue = ACT_HONEST;
	if (act == ACT_HANG)
		tuning.watchdog_ns = 0;
	struct codec *codec = must_open(ACCEL_CUDA, &tuning);
	stage->cue = act;
	for (int round = 0; round < 2; round++) {
		if (direction == GPU_ENCODE)
			work_encode(&work, codec, CODEC_BULK);
		else
			assert_int_equal(work_decode(&work, codec, CODEC_BULK),
					 0);
	}
	assert_logged_once(complaints[act] ?: "wrong result");

	struct codec_counts counts = counts_of(codec);
	assert_int_equal(counts.encoded[ACCEL_CPU] + counts.decoded[ACCEL_CPU],
			 2 * PAGES);
	WAIT_UNTIL(helper_is_gone());
	codec_close(codec);
}

static void every_misdeed_is_redone_on_the_cpu(void **state)
{
	(void)state;
	for (int act = ACT_HANG; act < ACT_COUNT; act++)
		survive(act, GPU_ENCODE);
	for (int act = ACT_HANG; act < ACT_OTHER_PAGE; act++)
		survive(act, GPU_DECODE);
}

static void damage_is_not_blamed_on_the_device(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);
	struct codec *codec = must_open(ACCEL_CUDA, &tuning);

	(void)state;
	work_encode(&work, codec, CODEC_BULK);
	work.encoded[10] ^= 1;
	work.back[2].info.encoded_bytes = UINT16_MAX;
	work.back[3].info.codec = 200;
	work.back[4].info.plain_bytes = 0;
	assert_int_equal(work_decode(&work, codec, CODEC_BULK), 4);
	assert_int_equal(counts_of(codec).decoded[ACCEL_CUDA], PAGES - 4);
	assert_int_equal(counts_of(codec).decoded[ACCEL_CPU], 4);
	codec_close(codec);
}

static void failing_the_self_test_refuses_the_device(void **state)
{
	struct codec_options options = { .accel = ACCEL_CUDA };
	struct codec *codec;
	struct why why;

	(void)state;
	stage->cue = ACT_FLIP_BYTE;
	assert_int_equal(codec_open(&options, &codec, &why), -EBADMSG);
	assert_contains(why.text, "the self-test failed");
}

static void a_start_that_hangs_is_killed(void **state)
{
	struct codec_options options = { .accel = ACCEL_CUDA };
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);
	struct codec *codec;
	struct why why;

	(void)state;
	stage->cue = ACT_HANG_AT_START;
	tuning.start_ns = 10 * MS_NS;
	assert_int_equal(codec_open_tuned(&options, &tuning, &codec, &why),
			 -ETIMEDOUT);
}

static void restarts_back_off_and_a_liar_is_dropped(void **state)
{
	static const char *const verdicts[] = { "at least 0.001 s",
						"at least 0.002 s",
						"from now on" };
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);

	(void)state;
	tuning.backoff_ns = MS_NS;
	struct codec *codec = must_open(ACCEL_CUDA, &tuning);
	for (size_t i = 0; i < ARRAY_COUNT(verdicts); i++) {
		encode_until_device_does(codec);
		stage->cue = ACT_FLIP_BYTE;
		work_encode(&work, codec, CODEC_BULK);
		stage->cue = ACT_HONEST;
		assert_logged_once(verdicts[i]);
	}
	for (int i = 0; i < 20; i++) {
		pause_briefly();
		work_encode(&work, codec, CODEC_BULK);
	}
	assert_int_equal(stage->starts, 3);
	assert_int_equal(counts_of(codec).encoded[ACCEL_CUDA], 3 * PAGES);
	codec_close(codec);
}

static void an_idle_device_is_let_go_and_comes_back(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);

	(void)state;
	tuning.idle_ns = 20 * MS_NS;
	struct codec *codec = must_open(ACCEL_CUDA, &tuning);
	WAIT_UNTIL(helper_is_gone());
	work_encode(&work, codec, CODEC_URGENT);
	assert_int_equal(counts_of(codec).encoded[ACCEL_CUDA], PAGES);
	WAIT_UNTIL(helper_is_gone());
	codec_close(codec);
}

static void a_large_read_asks_for_a_start_and_does_not_wait(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);

	(void)state;
	tuning.idle_ns = 20 * MS_NS;
	struct codec *codec = must_open(ACCEL_CUDA, &tuning);
	work_encode(&work, codec, CODEC_BULK);
	WAIT_UNTIL(helper_is_gone());

	int starts = stage->starts;
	stage->cue = ACT_HANG_AT_START;
	while (stage->starts == starts)
		assert_int_equal(work_decode(&work, codec, CODEC_URGENT), 0);
	assert_int_equal(counts_of(codec).decoded[ACCEL_CUDA], 0);
	codec_close(codec);
}

static void *call_many_times(void *codec)
{
	struct work own = work_make(8, (uintptr_t)&own);

	for (int i = 0; i < 50; i++) {
		work_encode(&own, codec, CODEC_BULK);
		assert_int_equal(work_decode(&own, codec, CODEC_BULK), 0);
	}
	work_free(&own);
	return NULL;
}

static void *call_once(void *codec)
{
	struct work own = work_make(8, (uintptr_t)&own);

	work_encode(&own, codec, CODEC_BULK);
	work_free(&own);
	return NULL;
}

static void more_callers_than_slots_share_one_failure(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);
	struct codec *codec = must_open(ACCEL_CUDA, &tuning);
	pthread_t callers[5];

	(void)state;
	thread_run_many(ARRAY_COUNT(callers), call_many_times, codec);
	assert_int_equal(counts_of(codec).encoded[ACCEL_CUDA], 5 * 50 * 8);

	stage->cue = ACT_HANG;
	stage->jobs = 0;
	for (size_t i = 0; i < ARRAY_COUNT(callers); i++)
		assert_int_equal(
			thread_start(&callers[i], "caller", call_once, codec),
			0);
	WAIT_UNTIL(stage->jobs == (int)tuning.slots);
	kill(stage->pid, SIGKILL);
	for (size_t i = 0; i < ARRAY_COUNT(callers); i++)
		pthread_join(callers[i], NULL);
	assert_int_equal(counts_of(codec).encoded[ACCEL_CPU], 5 * 8);
	assert_logged_once("died");
	codec_close(codec);
}

static void auto_starts_nothing_without_bulk_work(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_AUTO);
	struct work small = work_make(ROUTING_PAGES_MIN - 1, 3);

	(void)state;
	tuning.warm_up_pages = 10 * PAGES;
	struct codec *codec = must_open(ACCEL_AUTO, &tuning);
	for (int i = 0; i < 30; i++) {
		work_encode(&work, codec, i < 10 ? CODEC_BULK : CODEC_URGENT);
		work_encode(&small, codec, CODEC_BULK);
	}
	assert_int_equal(codec_batch_pages(codec), 128);
	codec_close(codec);
	assert_int_equal(stage->starts, 0);
	work_free(&small);
}

static void auto_asks_once_and_is_silent_with_no_gpu(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_AUTO);
	struct codec *codec = must_open(ACCEL_AUTO, &tuning);

	(void)state;
	stage->cue = ACT_ABSENT;
	while (stage->starts < GPU_API_COUNT || !helper_is_gone())
		work_encode(&work, codec, CODEC_BULK);
	for (int i = 0; i < 100; i++)
		work_encode(&work, codec, CODEC_BULK);
	codec_close(codec);
	assert_int_equal(stage->starts, GPU_API_COUNT);
}

static void auto_never_waits_for_a_start(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_AUTO);

	(void)state;
	stage->cue = ACT_HANG_AT_START;
	struct codec *codec = must_open(ACCEL_AUTO, &tuning);
	while (!stage->starts)
		work_encode(&work, codec, CODEC_BULK);
	work_encode(&work, codec, CODEC_BULK);
	codec_close(codec);
	assert_true(helper_is_gone());
}

static void auto_uses_a_fast_device_for_bulk_work_only(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_AUTO);
	struct codec *codec = must_open(ACCEL_AUTO, &tuning);

	(void)state;
	cpu_is_slow = true;
	for (int i = 0; i < 20; i++)
		encode_until_device_does(codec);
	assert_int_equal(codec_batch_pages(codec), GPU_SLOT_PAGES);

	int jobs = stage->jobs;
	work_encode(&work, codec, CODEC_URGENT);
	assert_int_equal(work_decode(&work, codec, CODEC_URGENT), 0);
	assert_int_equal(stage->jobs, jobs);
	codec_close(codec);
}

static struct codec *open_auto_and_stall(const struct codec_tuning *tuning)
{
	struct codec *codec = must_open(ACCEL_AUTO, tuning);

	cpu_is_slow = true;
	encode_until_device_does(codec);
	stage->cue = ACT_HANG;
	stage->jobs = 0;
	while (!stage->jobs)
		work_encode(&work, codec, CODEC_BULK);
	return codec;
}

/* The watchdog is an hour away, so only giving up lets these calls return. */
static void auto_leaves_a_slow_batch_and_reuses_its_slot(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_AUTO);

	(void)state;
	tuning.slots = 1;
	struct codec *codec = open_auto_and_stall(&tuning);
	work_encode(&work, codec, CODEC_BULK);
	assert_int_equal(stage->jobs, 1);

	/* The late answer must not pass for that of other pages. */
	work_free(&work);
	work = work_make(PAGES, 4);
	stage->cue = ACT_HONEST;
	encode_until_device_does(codec);
	assert_int_equal(stage->starts, 1);
	codec_close(codec);
}

static void a_batch_that_auto_left_is_still_watched(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_AUTO);

	(void)state;
	tuning.watchdog_ns = SECOND_NS;
	struct codec *codec = open_auto_and_stall(&tuning);
	assert_logged_once("stopped answering");
	WAIT_UNTIL(helper_is_gone());
	codec_close(codec);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(named_device_gets_all_but_small_reads),
		TEST(a_large_read_uses_a_named_device_until_it_hangs),
		TEST(a_deadline_ends_the_wait_for_an_answer_or_a_slot),
		TEST(a_deadline_ends_the_wait_for_a_start),
		TEST(a_slow_device_gets_a_batch_in_short_jobs),
		TEST(every_misdeed_is_redone_on_the_cpu),
		TEST(damage_is_not_blamed_on_the_device),
		TEST(failing_the_self_test_refuses_the_device),
		TEST(a_start_that_hangs_is_killed),
		TEST(restarts_back_off_and_a_liar_is_dropped),
		TEST(an_idle_device_is_let_go_and_comes_back),
		TEST(a_large_read_asks_for_a_start_and_does_not_wait),
		TEST(more_callers_than_slots_share_one_failure),
		TEST(auto_starts_nothing_without_bulk_work),
		TEST(auto_asks_once_and_is_silent_with_no_gpu),
		TEST(auto_never_waits_for_a_start),
		TEST(auto_uses_a_fast_device_for_bulk_work_only),
		TEST(auto_leaves_a_slow_batch_and_reuses_its_slot),
		TEST(a_batch_that_auto_left_is_still_watched),
	};

	stage = actor_enter(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
