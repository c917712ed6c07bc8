/*
 * The kernels on a WebGPU adapter, through the product's own host: on hardware
 * if there is any, and otherwise on a software adapter such as lavapipe.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "gpu/choose.h"
#include "gpu/pipeline.h"
#include "gpu/webgpu.h"
#include "ptxgen/program.h"
#include "ptxgen/wgsl.h"
#include "tests/kernels/check.h"
#include "tests/kernels/device.h"

/* One for the process, since cmocka's tests take no arguments. */
static struct backend_device *device;
static struct gpu_info adapter;

static const struct backend *const backend = &backend_webgpu;

bool device_is_simulated(void)
{
	return false;
}

void device_open(void)
{
	struct gpu_list list = { 0 };
	struct why why;
	uint32_t index = 0;
	int err = backend->list(&list, &why);

	err = err
		      ?: choose_open(backend, &list, GPU_BEST, &index, &device,
				     &why);
	if (err) {
		puts(why.text);
		exit(err == -ENODEV ? EXIT_SKIPPED : EXIT_FAILURE);
	}
	adapter = list.devices[index];
	printf("%s; %s\n", adapter.name, adapter.driver);
}

void device_run(const struct ir *k, uint32_t *words, size_t count)
{
	char *wgsl = emit_module(k, wgsl_write_header, wgsl_write_kernel);
	struct kernel_entry entry = { .name = k->name };
	struct webgpu_module module = { wgsl, &entry, 1 };
	size_t size = count * sizeof(*words);
	uint32_t room = howmany(size, sizeof(struct kernel_page));
	struct backend_device *own;
	struct backend_stream *stream;
	struct why why;

	if (webgpu_open_module(&adapter, &module, &own, &why) ||
	    backend->stream_open(own, backend_sizes_for_pages(room), &stream,
				 &why))
		FAIL("%s", why.text);
	backend->upload(stream, KERNEL_BUFFER_PAGES, words, size);
	backend->launch(stream, 0, KERNEL_BLOCK_WARPS, 0);
	backend->download(stream, words, KERNEL_BUFFER_PAGES, size);
	if (backend->wait(stream, &why))
		FAIL("%s", why.text);
	backend->stream_close(stream);
	backend->close(own);
	free(wgsl);
}

/* WebGPU zeroes new buffers, where a stream in use has the last batch. */
static struct pipeline open_soiled_stream(const struct batch *batch)
{
	struct pipeline pipeline = { .backend = backend };
	uint8_t *soil = allocated(malloc(plain_bytes(batch)));
	struct why why;

	if (backend->stream_open(device, backend_sizes_for_pages(batch->count),
				 &pipeline.stream, &why))
		FAIL("%s", why.text);
	memset(soil, 0xa5, plain_bytes(batch));
	backend->upload(pipeline.stream, KERNEL_BUFFER_SLOTS, soil,
			plain_bytes(batch));
	backend->upload(pipeline.stream, KERNEL_BUFFER_PACKED, soil,
			plain_bytes(batch));
	backend->upload(pipeline.stream, KERNEL_BUFFER_PAGES, batch->pages,
			table_bytes(batch));
	backend->upload(pipeline.stream, KERNEL_BUFFER_PLAIN, batch->plain,
			plain_bytes(batch));
	if (backend->wait(pipeline.stream, &why))
		FAIL("%s", why.text);
	free(soil);
	return pipeline;
}

static void fetch_and_close(const struct pipeline *pipeline,
			    struct batch *batch, void *to,
			    enum kernel_buffer from)
{
	struct why why;

	backend->download(pipeline->stream, batch->pages, KERNEL_BUFFER_PAGES,
			  table_bytes(batch));
	backend->download(pipeline->stream, to, from, plain_bytes(batch));
	if (backend->wait(pipeline->stream, &why))
		FAIL("%s", why.text);
	backend->stream_close(pipeline->stream);
}

void device_encode(struct batch *batch, enum codec_set codecs)
{
	struct pipeline pipeline = open_soiled_stream(batch);
	uint32_t wanted =
		codecs == CODECS_LZ4 ? GPU_CODEC_BIT(CODEC_LZ4) : UINT32_MAX;

	pipeline_stage(&pipeline, KERNEL_STAGE_ENCODE, wanted, batch->count, 0);
	pipeline_stage(&pipeline, KERNEL_STAGE_PACK, wanted, batch->count, 0);
	pipeline_stage(&pipeline, KERNEL_STAGE_DECODE, wanted, batch->count,
		       KERNEL_CHECK_ONLY);
	fetch_and_close(&pipeline, batch, batch->packed, KERNEL_BUFFER_PACKED);
	measure_packed(batch);
}

void device_decode(struct batch *batch)
{
	struct pipeline pipeline = open_soiled_stream(batch);

	if (batch->packed_bytes)
		backend->upload(pipeline.stream, KERNEL_BUFFER_PACKED,
				batch->packed, batch->packed_bytes);
	pipeline_stage(&pipeline, KERNEL_STAGE_DECODE, UINT32_MAX, batch->count,
		       0);
	fetch_and_close(&pipeline, batch, batch->plain, KERNEL_BUFFER_PLAIN);
}

void runs_launch(struct runs *runs, enum kernel_id first, enum kernel_id last)
{
	struct backend_stream *stream;
	struct why why;

	if (backend->stream_open(device, backend_sizes_for_runs(runs->count),
				 &stream, &why))
		FAIL("%s", why.text);
	for (int b = 0; b < KERNEL_BUFFER_COUNT; b++)
		backend->upload(stream, b, runs_buffer(runs, b),
				kernel_run_buffer_bytes(b, runs->count));
	for (enum kernel_id id = first; id <= last; id++)
		backend->launch(stream, id, runs->count, 0);
	for (int b = 0; b < KERNEL_BUFFER_COUNT; b++)
		backend->download(stream, runs_buffer(runs, b), b,
				  kernel_run_buffer_bytes(b, runs->count));
	if (backend->wait(stream, &why))
		FAIL("%s", why.text);
	backend->stream_close(stream);
}
