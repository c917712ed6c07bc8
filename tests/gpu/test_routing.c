/* accel=auto's choices on model machines, with a clock that the test moves. */
#include "fs/codec/routing.h"
#include "tests/gpu/fixture.h"

enum { GIB_PAGES = GIB / PAGE_BYTES };

struct machine {
	int64_t cpu_page_ns, device_page_ns, device_batch_ns;
};

static const struct machine fast = { 8000, 1000, 100000 };
static const struct machine slow = { 8000, 20000, 100000 };

static struct codec_tuning tuning;
static struct routing routing;
static int64_t now_ns;

static int set_up(void **state)
{
	(void)state;
	tuning = codec_default_tuning(
		&(struct codec_options){ .accel = ACCEL_AUTO });
	routing = (struct routing){ .tuning = &tuning };
	return 0;
}

/* Does a batch as codec.c would. True if the device was tried. */
static bool step(const struct machine *machine, enum gpu_direction direction,
		 size_t count)
{
	int64_t cpu_ns = machine->cpu_page_ns * (int64_t)count;
	int64_t ns = machine->device_batch_ns +
		     machine->device_page_ns * (int64_t)count;
	int64_t patience_ns =
		routing_choose(&routing, direction, count, now_ns);

	if (ns > patience_ns) {
		ns = patience_ns + cpu_ns;
		routing_cpu_took(&routing, direction, count, cpu_ns);
	}
	if (patience_ns)
		routing_device_took(&routing, direction, count, ns);
	now_ns += ns;
	return patience_ns;
}

/* The thousandths of `pages` that the device was given. */
static size_t share(const struct machine *machine, enum gpu_direction direction,
		    size_t count, size_t pages)
{
	size_t given = 0;

	for (size_t done = 0; done < pages; done += count)
		given += step(machine, direction, count) * count;
	return howmany(given * 1000, pages);
}

static void a_fast_device_gets_most_and_the_cpu_some(void **state)
{
	(void)state;
	assert_int_equal(share(&fast, GPU_ENCODE, 128, tuning.warm_up_pages),
			 0);
	assert_in_range(share(&fast, GPU_ENCODE, 1024, GIB_PAGES), 980, 990);
	assert_true(routing_wants_full_batches(&routing, GPU_ENCODE));
}

static void a_slow_device_costs_under_a_hundredth(void **state)
{
	int64_t start_ns = now_ns,
		cpu_alone_ns = slow.cpu_page_ns * 8 * GIB_PAGES;

	(void)state;
	assert_in_range(share(&slow, GPU_ENCODE, 1024, 8 * GIB_PAGES), 1, 5);
	assert_in_range(now_ns - start_ns, cpu_alone_ns,
			cpu_alone_ns * 101 / 100);
	assert_false(routing_wants_full_batches(&routing, GPU_ENCODE));
}

static void the_same_device_loses_to_a_faster_cpu(void **state)
{
	struct machine machine = fast;

	(void)state;
	assert_true(share(&machine, GPU_ENCODE, 1024, GIB_PAGES) > 900);
	machine.cpu_page_ns = 500;
	share(&machine, GPU_ENCODE, 1024, 4 * GIB_PAGES);
	assert_true(share(&machine, GPU_ENCODE, 1024, 4 * GIB_PAGES) < 10);
}

static void a_device_that_frees_up_is_taken_back(void **state)
{
	(void)state;
	share(&slow, GPU_ENCODE, 1024, 100 * GIB_PAGES);
	share(&fast, GPU_ENCODE, 1024, 16 * GIB_PAGES);
	assert_true(share(&fast, GPU_ENCODE, 1024, GIB_PAGES) > 950);
}

static void one_stall_is_forgiven(void **state)
{
	(void)state;
	share(&fast, GPU_ENCODE, 1024, GIB_PAGES);
	WAIT_UNTIL(step(&slow, GPU_ENCODE, 1024));
	assert_true(step(&fast, GPU_ENCODE, 1024));
}

static void sizes_and_directions_are_judged_apart(void **state)
{
	static const struct machine far = { 8000, 1000, 2 * MS_NS };
	static const struct machine decoding = { 900, 1000, 100000 };

	(void)state;
	assert_true(share(&far, GPU_ENCODE, 128, GIB_PAGES) < 10);
	assert_true(share(&decoding, GPU_DECODE, 1024, GIB_PAGES) < 30);
	assert_true(share(&far, GPU_ENCODE, 1024, GIB_PAGES) > 950);
}

static void a_trickle_never_starts_the_device(void **state)
{
	(void)state;
	assert_int_equal(
		share(&fast, GPU_ENCODE, ROUTING_PAGES_MIN - 1, GIB_PAGES), 0);
	for (int burst = 0; burst < 100; burst++) {
		assert_int_equal(share(&fast, GPU_ENCODE, 128, 2048), 0);
		now_ns += 2 * tuning.idle_ns;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_fast_device_gets_most_and_the_cpu_some,
				       set_up),
		cmocka_unit_test_setup(a_slow_device_costs_under_a_hundredth,
				       set_up),
		cmocka_unit_test_setup(the_same_device_loses_to_a_faster_cpu,
				       set_up),
		cmocka_unit_test_setup(a_device_that_frees_up_is_taken_back,
				       set_up),
		cmocka_unit_test_setup(one_stall_is_forgiven, set_up),
		cmocka_unit_test_setup(sizes_and_directions_are_judged_apart,
				       set_up),
		cmocka_unit_test_setup(a_trickle_never_starts_the_device,
				       set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
