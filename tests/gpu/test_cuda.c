/* The real helper and the real kernels, on tests/gpusim's driver. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "gpu/helper.h"
#include "gpu/link.h"
#include "tests/gpu/fixture.h"
#include "tests/unit/sample_pages.h"

static int clear_environment(void **state)
{
	static const char *const names[] = { "GPUSIM_FAULT", "GPUSIM_DEVICES",
					     "GPUSIM_FREE_MIB",
					     "GPUSIM_COMPUTE_MODE",
					     "CUDA_VISIBLE_DEVICES" };

	(void)state;
	for (size_t i = 0; i < ARRAY_COUNT(names); i++)
		unsetenv(names[i]);
	return 0;
}

static void kernels_encode_and_judge_as_the_cpu_does(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);
	struct codec *codec = must_open(ACCEL_CUDA, &tuning);
	struct work work = work_make(61, 5);
	unsigned seen = 0;
	uint64_t seed = 6;

	(void)state;
	work_encode(&work, codec, CODEC_BULK);
	for (size_t i = 0; i < work.count; i++)
		seen |= GPU_CODEC_BIT(work.pages[i].info.codec);
	assert_int_equal(seen, GPU_CODEC_BIT(CODEC_ZSTD) - 1);
	assert_int_equal(work_decode(&work, codec, CODEC_BULK), 0);
	assert_int_equal(counts_of(codec).encoded[ACCEL_CUDA], work.count);
	assert_int_equal(counts_of(codec).decoded[ACCEL_CUDA], work.count);

	for (int i = 0; i < 30; i++)
		work.encoded[sample_below(&seed, work.back[60].encoded -
							 work.encoded)] ^= 8;
	size_t refused = work_decode(&work, codec, CODEC_URGENT);
	assert_in_range(refused, 10, 30);
	assert_int_equal(work_decode(&work, codec, CODEC_BULK), refused);
	assert_int_equal(log_take_count(), 0);
	codec_close(codec);
	work_free(&work);
}

static void codec_lz4_limits_the_kernels(void **state)
{
	struct codec_options options = { .accel = ACCEL_CUDA,
					 .codecs = CODECS_LZ4 };
	struct work work = work_make(21, 5);
	struct codec *codec;

	(void)state;
	assert_int_equal(codec_open(&options, &codec, NULL), 0);
	work_encode(&work, codec, CODEC_BULK);
	for (size_t i = 0; i < work.count; i++)
		assert_in_range(work.pages[i].info.codec, CODEC_ZERO,
				CODEC_LZ4);
	assert_int_equal(counts_of(codec).encoded[ACCEL_CUDA], work.count);
	codec_close(codec);
	work_free(&work);
}

static void refuse(const char *fault, const char *words)
{
	struct codec_options options = { .accel = ACCEL_CUDA };
	struct codec *codec;
	struct why why;

	setenv("GPUSIM_FAULT", fault, 1);
	assert_true(codec_open(&options, &codec, &why) < 0);
	assert_contains(why.text, words);
	assert_contains(why.text, "accel=cpu");
	assert_int_equal(log_take_count(), 0);
}

static void a_broken_driver_is_refused_with_its_cause(void **state)
{
	(void)state;
	refuse("init", "cannot start the NVIDIA driver");
	refuse("nodevice", "finds no GPU");
	refuse("jit", "the kernels");
	refuse("oom", "OUT_OF_MEMORY");
	refuse("launch", "cannot launch a kernel");
	refuse("sticky", "self-test failed: cannot");
	refuse("crash", "the helper process died");
	refuse("wrong", "self-test failed");
	refuse("lost", "self-test failed");
}

/* The index of the card that accel=auto takes, or an error. */
static int spare_card(struct why *why)
{
	struct gpu_order order = { GPU_CUDA, GPU_SPARE, 1 };
	struct gpu_greeting greeting;
	struct gpu_link *link;

	assert_int_equal(gpu_link_open(&order, &link, why), 0);
	int err = gpu_link_greet(link, monotonic_ns() + 100 * SECOND_NS,
				 &greeting, why);
	gpu_link_close(link);
	return err ?: (int)greeting.opened;
}

static void auto_passes_over_cards_that_others_need(void **state)
{
	struct why why;

	(void)state;
	setenv("GPUSIM_DEVICES", "3", 1);
	assert_int_equal(spare_card(&why), 0);
	setenv("GPUSIM_COMPUTE_MODE", "3,0,0", 1);
	assert_int_equal(spare_card(&why), 1);
	setenv("GPUSIM_FREE_MIB", "8000,1500,8000", 1);
	assert_int_equal(spare_card(&why), 2);

	setenv("CUDA_VISIBLE_DEVICES", "0", 1);
	assert_int_equal(spare_card(&why), -EBUSY);
	assert_contains(why.text, "exclusive mode");
	setenv("CUDA_VISIBLE_DEVICES", "1", 1);
	assert_int_equal(spare_card(&why), -EBUSY);
	assert_contains(why.text, "nearly full");
	setenv("CUDA_VISIBLE_DEVICES", "", 1);
	assert_int_equal(spare_card(&why), -ENODEV);
	assert_contains(why.text, "CUDA_VISIBLE_DEVICES");
}

static void a_named_card_is_used_even_so(void **state)
{
	struct codec_tuning tuning = calm_tuning(ACCEL_CUDA);

	(void)state;
	setenv("GPUSIM_COMPUTE_MODE", "3", 1);
	setenv("GPUSIM_FREE_MIB", "500", 1);
	codec_close(must_open(ACCEL_CUDA, &tuning));
}

#define TEST(name) cmocka_unit_test_setup(name, clear_environment)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(kernels_encode_and_judge_as_the_cpu_does),
		TEST(codec_lz4_limits_the_kernels),
		TEST(a_broken_driver_is_refused_with_its_cause),
		TEST(auto_passes_over_cards_that_others_need),
		TEST(a_named_card_is_used_even_so),
	};

	gpu_helper_enter(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
