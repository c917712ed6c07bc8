/* The simulator's counters, streams, devices and injected faults. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/gpusim/rig.h"

#define STORE_SEVEN "mov.u32 %r0, 7;"

static uint32_t out[RIG_WORDS];

static struct gpusim_counters count(const char *body, unsigned threads)
{
	struct gpusim_counters counters;

	assert_int_equal(rig_run(body, 1, threads, out), SUCCESS);
	gpusim_counters(&counters);
	return counters;
}

static void test_counts_warp_instructions(void **state)
{
	uint64_t frame = count("", 32).instructions;

	(void)state;
	assert_int_equal(frame, 10);
	assert_int_equal(count("", 33).instructions, 2 * frame);
	/* Both sides of a branch cost an issue, and what follows only one. */
	assert_int_equal(count("setp.eq.u32 %p0, %t, 0; @%p0 bra ELSE;"
			       "mov.u32 %r0, 1; bra END;"
			       "ELSE: mov.u32 %r0, 2; END:",
			       32)
				 .instructions,
			 frame + 5);
}

static uint64_t conflicts(unsigned stride, const char *access)
{
	char body[256];

	snprintf(body, sizeof(body),
		 ".shared .align 16 .b8 wide[4096]; mov.u32 %%r1, wide;"
		 "mad.lo.u32 %%r1, %%t, %u, %%r1; ld.shared.%s, [%%r1];",
		 stride, access);
	struct gpusim_counters counters = count(body, 32);
	assert_int_equal(counters.shared_accesses, 1);
	return counters.bank_conflicts;
}

static void test_counts_bank_conflicts(void **state)
{
	(void)state;
	assert_int_equal(conflicts(0, "u32 %r2"), 0);
	assert_int_equal(conflicts(1, "u8 %r2"), 0);
	assert_int_equal(conflicts(4, "u32 %r2"), 0);
	assert_int_equal(conflicts(8, "u32 %r2"), 1);
	assert_int_equal(conflicts(12, "u32 %r2"), 0);
	assert_int_equal(conflicts(128, "u32 %r2"), 31);
	assert_int_equal(conflicts(16, "v4.u32 {%r2, %r3, %r4, %r5}"), 0);
	assert_int_equal(conflicts(32, "v4.u32 {%r2, %r3, %r4, %r5}"), 4);
}

static enum result launch(struct function *function, uint64_t buffer,
			  struct stream *stream)
{
	return cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream,
			      (void *[]){ &buffer }, NULL);
}

static void test_counts_branches_taken(void **state)
{
	struct function *function;
	struct module *module;
	unsigned taken, total;
	uint64_t buffer;

	(void)state;
	rig_start();
	assert_int_equal(rig_load("setp.eq.u32 %p0, %t, 0; @%p0 bra A;"
				  "A: @%keep bra B; B:",
				  &module, &function),
			 SUCCESS);
	assert_int_equal(cuMemAlloc_v2(&buffer, sizeof(out)), SUCCESS);
	assert_int_equal(launch(function, buffer, NULL), SUCCESS);
	gpusim_branch_coverage(function, &taken, &total);
	assert_int_equal(taken, 3);
	assert_int_equal(total, 4);
	cuModuleUnload(module);
}

static void test_a_missing_wait_shows(void **state)
{
	struct stream *stream, *other;
	uint64_t buffer;

	(void)state;
	rig_start();
	assert_int_equal(cuStreamCreate(&stream, STREAM_NON_BLOCKING), SUCCESS);
	assert_int_equal(cuStreamCreate(&other, STREAM_NON_BLOCKING), SUCCESS);
	assert_int_equal(cuMemHostRegister_v2(out, sizeof(out), 0), SUCCESS);
	assert_int_equal(cuMemAlloc_v2(&buffer, 4), SUCCESS);

	out[0] = 1, out[1] = out[2] = 0;
	cuMemcpyHtoDAsync_v2(buffer, &out[0], 4, stream);
	cuMemcpyDtoHAsync_v2(&out[1], buffer, 4, stream);
	cuMemcpyDtoHAsync_v2(&out[2], buffer, 4, other);
	out[0] = 2; /* reused too early */
	assert_int_equal(cuStreamSynchronize(other), SUCCESS);
	assert_int_equal(out[2], 0xa5a5a5a5);
	assert_int_equal(out[1], 0);
	assert_int_equal(cuStreamSynchronize(stream), SUCCESS);
	assert_int_equal(out[1], 2);
}

static void test_copies_stay_inside_live_allocations(void **state)
{
	uint64_t buffer;

	(void)state;
	rig_start();
	assert_int_equal(cuMemAlloc_v2(&buffer, 16), SUCCESS);
	assert_int_equal(cuMemcpyHtoD_v2(buffer + 8, out, 8), SUCCESS);
	assert_int_equal(cuMemcpyHtoD_v2(buffer + 8, out, 9),
			 ERROR_INVALID_VALUE);
	assert_int_equal(cuMemFree_v2(buffer), SUCCESS);
	assert_int_equal(cuMemcpyDtoH_v2(out, buffer, 1), ERROR_INVALID_VALUE);
	assert_int_equal(cuCtxSetCurrent(NULL), SUCCESS);
	assert_int_equal(cuMemAlloc_v2(&buffer, 16), ERROR_INVALID_CONTEXT);
}

static void test_devices(void **state)
{
	size_t free_bytes, total_bytes;
	uint64_t buffer;
	char name[32];
	int value;

	(void)state;
	setenv("GPUSIM_DEVICES", "3", 1);
	setenv("GPUSIM_FREE_MIB", "100,100,1", 1);
	setenv("GPUSIM_COMPUTE_MODE", "3,0", 1);
	setenv("CUDA_VISIBLE_DEVICES", "2,0,7,1", 1);
	rig_start();
	assert_int_equal(cuDeviceGetCount(&value), SUCCESS);
	assert_int_equal(value, 2);
	assert_int_equal(cuDeviceGetName(name, sizeof(name), 0), SUCCESS);
	assert_string_equal(name, "gpusim card 2");
	cuDeviceGetAttribute(&value, ATTRIBUTE_COMPUTE_MODE, 1);
	assert_int_equal(value, 3);
	assert_int_equal(cuMemGetInfo_v2(&free_bytes, &total_bytes), SUCCESS);
	assert_int_equal(free_bytes, MIB);
	assert_int_equal(cuMemAlloc_v2(&buffer, MIB + 1), ERROR_OUT_OF_MEMORY);

	setenv("CUDA_VISIBLE_DEVICES", "", 1);
	gpusim_reset();
	assert_int_equal(cuInit(0), ERROR_NO_DEVICE);
}

static enum result init_with(const char *fault)
{
	setenv("GPUSIM_FAULT", fault, 1);
	gpusim_reset();
	return cuInit(0);
}

static enum result run_with(const char *fault)
{
	setenv("GPUSIM_FAULT", fault, 1);
	return rig_run(STORE_SEVEN, 1, 32, out);
}

static void test_faults(void **state)
{
	(void)state;
	assert_int_equal(init_with("init"), ERROR_SYSTEM_DRIVER_MISMATCH);
	assert_int_equal(init_with("nodevice"), ERROR_NO_DEVICE);
	assert_int_equal(init_with("misspelt"), ERROR_UNKNOWN);
	assert_int_equal(run_with("jit"), ERROR_INVALID_PTX);
	assert_int_equal(run_with("launch"), ERROR_LAUNCH_OUT_OF_RESOURCES);
	assert_int_equal(run_with("sticky"), ERROR_ILLEGAL_ADDRESS);
	assert_int_equal(cuCtxSynchronize(), ERROR_ILLEGAL_ADDRESS);
	assert_int_equal(run_with("wrong"), SUCCESS);
	assert_int_equal(out[0], 6);
	assert_int_equal(run_with("lost"), SUCCESS);
	assert_int_equal(out[0], 0xa5a5a5a5);
	assert_int_equal(run_with("wrong@2"), SUCCESS);
	assert_int_equal(out[0], 7);
}

static unsigned failing_calls(const char *fault)
{
	unsigned failed = 0;
	int devices;

	assert_int_equal(init_with(fault), SUCCESS);
	for (unsigned i = 0; i < 4; i++)
		failed |= (cuDeviceGetCount(&devices) != SUCCESS) << i;
	return failed;
}

static void test_when_faults_strike(void **state)
{
	char path[] = "/tmp/gpusim-once-XXXXXX";

	(void)state;
	assert_int_equal(failing_calls("call@2"), 0x2);
	assert_int_equal(failing_calls("call@3+"), 0xc);

	close(mkstemp(path));
	unlink(path);
	setenv("GPUSIM_FAULT_ONCE", path, 1);
	assert_int_equal(failing_calls("call@3+"), 0xc);
	assert_int_equal(failing_calls("call@3+"), 0);
	unlink(path);
}

static int signal_that_ends(const char *fault)
{
	pid_t child = fork();
	int status;

	if (!child) {
		alarm(1);
		_exit(run_with(fault));
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

static void test_crash_and_hang(void **state)
{
	(void)state;
	assert_int_equal(signal_that_ends("crash"), SIGKILL);
	assert_int_equal(signal_that_ends("hang"), SIGALRM);
}

static int clear_environment(void **state)
{
	(void)state;
	return clearenv();
}

#define TEST(name) cmocka_unit_test_setup(name, clear_environment)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_counts_warp_instructions),
		TEST(test_counts_bank_conflicts),
		TEST(test_counts_branches_taken),
		TEST(test_a_missing_wait_shows),
		TEST(test_copies_stay_inside_live_allocations),
		TEST(test_devices),
		TEST(test_faults),
		TEST(test_when_faults_strike),
		TEST(test_crash_and_hang),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
