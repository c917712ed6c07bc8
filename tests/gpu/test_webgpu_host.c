/* The WebGPU host: which adapters it offers, its errors, order and limits. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/thread.h"
#include "gpu/choose.h"
#include "gpu/protocol.h"
#include "gpu/webgpu.h"
#include "gpu/webgpu_api.h"

enum { AMD = 0x1002, INTEL = 0x8086, NVIDIA = 0x10de, MESA = 0x10005 };

/* Multiplies the first word of each page by ten, and adds the flags. */
static const char append_digit[] =
	"@group(0) @binding(1) var<storage, read_write> plain: array<u32>;\n"
	"@group(0) @binding(4) var<uniform> params: vec2<u32>;\n"
	"@compute @workgroup_size(1)\n"
	"fn append(@builtin(workgroup_id) page: vec3<u32>) {\n"
	"\tplain[1024u * page.x] = 10u * plain[1024u * page.x] + params.y;\n"
	"}\n";

static const struct backend *const backend = &backend_webgpu;
static struct gpu_list adapters;

static struct gpu_info described(WGPUAdapterType type, uint32_t vendor)
{
	WGPUAdapterInfo adapter = {
		.device = { "two\n lines\033 ", WGPU_STRLEN },
		.description = { "Mesa 25 and more", 7 },
		.adapterType = type,
		.vendorID = vendor,
	};
	struct gpu_info info = { 0 };

	webgpu_describe(&adapter, &info);
	return info;
}

static void names_are_one_line(void **state)
{
	struct gpu_info info = described(WGPUAdapterType_DiscreteGPU, AMD);

	(void)state;
	assert_string_equal(info.name, "two lines");
	assert_string_equal(info.driver, "Vulkan, Mesa 25");
}

static void auto_may_take_amd_and_intel(void **state)
{
	struct gpu_info amd = described(WGPUAdapterType_DiscreteGPU, AMD);
	struct gpu_info intel = described(WGPUAdapterType_IntegratedGPU, INTEL);

	(void)state;
	assert_string_equal(amd.passed_over, "");
	assert_string_equal(intel.passed_over, "");
	assert_false(amd.software || intel.software);
}

static void assert_passed_over(WGPUAdapterType type, uint32_t vendor,
			       const char *reason)
{
	struct gpu_list list = { 1, { described(type, vendor) } };
	struct backend_device *device;
	struct why why;
	uint32_t index;

	assert_int_equal(
		choose_open(backend, &list, GPU_SPARE, &index, &device, &why),
		-EBUSY);
	assert_non_null(strstr(why.text, reason));
}

static void auto_takes_neither_software_nor_nvidia(void **state)
{
	(void)state;
	assert_passed_over(WGPUAdapterType_CPU, MESA, "software");
	assert_passed_over(WGPUAdapterType_DiscreteGPU, NVIDIA, "NVIDIA");
	assert_passed_over(WGPUAdapterType_IntegratedGPU, NVIDIA, "NVIDIA");
	assert_passed_over(WGPUAdapterType_Unknown, AMD, "hardware");
}

static int open_module(const char *wgsl, struct backend_device **out,
		       struct why *why)
{
	static const struct kernel_entry entry = { .name = "append" };
	struct webgpu_module module = { wgsl, &entry, 1 };

	return webgpu_open_module(&adapters.devices[0], &module, out, why);
}

static int open_device(void **state)
{
	return open_module(append_digit, (struct backend_device **)state, NULL);
}

static int close_device(void **state)
{
	backend->close(*state);
	return 0;
}

static void a_bad_shader_is_an_error(void **state)
{
	struct backend_device *device;
	struct why why;

	(void)state;
	assert_int_equal(open_module("fn append() { nonsense }", &device, &why),
			 -EIO);
	assert_non_null(strstr(why.text, "cannot compile the kernels"));
	assert_null(strchr(why.text, '\n'));
}

static void an_error_latches(void **state)
{
	static uint32_t words[2 * PAGE_BYTES / 4];
	struct backend_stream *stream;
	struct why why;

	assert_int_equal(backend->stream_open(*state,
					      backend_sizes_for_pages(1),
					      &stream, &why),
			 0);
	backend->upload(stream, KERNEL_BUFFER_PLAIN, words, sizeof(words));
	for (int round = 0; round < 2; round++) {
		backend->launch(stream, 0, 1, 7);
		backend->download(stream, words, KERNEL_BUFFER_PLAIN, 4);
		assert_int_equal(backend->wait(stream, &why), -EIO);
	}
	assert_int_equal(words[0], 0);
	backend->stream_close(stream);
}

struct race {
	struct backend_device *device;
	atomic_uint next, right;
};

enum { ROUNDS = 40 };

/* Each launch keeps its own flags, and each download its place in the order. */
static void *take_rounds(void *opaque)
{
	struct race *race = opaque;
	struct backend_stream *stream;
	uint32_t first;

	if (backend->stream_open(race->device, backend_sizes_for_pages(1),
				 &stream, NULL))
		return NULL;
	while ((first = race->next++) < ROUNDS) {
		uint32_t middle = 0, last = 0;

		backend->upload(stream, KERNEL_BUFFER_PLAIN, &first, 4);
		backend->launch(stream, 0, 1, 1);
		backend->launch(stream, 0, 1, 2);
		backend->download(stream, &middle, KERNEL_BUFFER_PLAIN, 4);
		backend->launch(stream, 0, 1, 3);
		backend->download(stream, &last, KERNEL_BUFFER_PLAIN, 4);
		race->right += !backend->wait(stream, NULL) &&
			       middle == first * 100 + 12 &&
			       last == first * 1000 + 123;
	}
	backend->stream_close(stream);
	return NULL;
}

static void streams_keep_their_order_side_by_side(void **state)
{
	struct race race = { .device = *state };

	thread_run_many(4, take_rounds, &race);
	assert_int_equal(race.right, ROUNDS);
}

static void the_largest_stream_fits_the_default_limits(void **state)
{
	uint32_t pages = backend->stream_pages_max, word = 0;
	struct backend_stream *stream;

	assert_int_equal(backend->stream_open(*state,
					      backend_sizes_for_pages(pages),
					      &stream, NULL),
			 0);
	backend->launch(stream, 0, pages, 5);
	backend->download(stream, &word, KERNEL_BUFFER_PLAIN, 4);
	assert_int_equal(backend->wait(stream, NULL), 0);
	assert_int_equal(word, 5);
	backend->stream_close(stream);
	assert_int_equal(
		backend->stream_open(*state, backend_sizes_for_pages(pages + 1),
				     &stream, NULL),
		-EIO);
}

#define ON_DEVICE(test)                                                        \
	cmocka_unit_test_setup_teardown(test, open_device, close_device)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_are_one_line),
		cmocka_unit_test(auto_may_take_amd_and_intel),
		cmocka_unit_test(auto_takes_neither_software_nor_nvidia),
		cmocka_unit_test(a_bad_shader_is_an_error),
		ON_DEVICE(an_error_latches),
		ON_DEVICE(streams_keep_their_order_side_by_side),
		ON_DEVICE(the_largest_stream_fits_the_default_limits),
	};
	struct why why;

	if (backend->list(&adapters, &why)) {
		puts(why.text);
		return 77;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
