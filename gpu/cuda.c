/* gpu/backend.h on the CUDA Driver API. */
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/backend.h"
#include "gpu/cuda_api.h"

/* The .target of the kernels. */
enum { CAPABILITY_MIN = 75 };

struct cuda_device {
	struct cuda_api api;
	int handle;
	cuda_context context;
	cuda_module module;
	cuda_function kernels[KERNEL_COUNT];
};

struct cuda_stream {
	struct cuda_device *device;
	cuda_queue queue;
	cuda_event started, stopped;
	cuda_address buffers[KERNEL_BUFFER_COUNT];
	cuda_result failure; /* B3 */
	const char *failed_action;
};

static cuda_result get_capability(const struct cuda_api *api, int handle,
				  int *out)
{
	int major = 0, minor = 0;
	cuda_result result =
		api->device_attribute(&major, CUDA_MAJOR, handle)
			?: api->device_attribute(&minor, CUDA_MINOR, handle);

	*out = major * 10 + minor;
	return result;
}

static const char *reason_to_pass_over(int mode, int capability)
{
	if (capability < CAPABILITY_MIN)
		return "it is too old";
	if (mode == CUDA_MODE_PROHIBITED)
		return "its compute mode is 'prohibited'";
	return mode == CUDA_MODE_SHARED ? "" : "it is in exclusive mode";
}

static cuda_result describe(const struct cuda_api *api, struct gpu_info *info)
{
	int handle, version, mode, cache, capability;
	size_t memory;
	cuda_result result = api->device_get(&handle, (int)info->index);

	result = result ?: api->version(&version);
	result = result
			 ?: api->device_name(info->name, sizeof(info->name),
					     handle);
	result = result ?: api->device_memory(&memory, handle);
	result = result
			 ?: api->device_attribute(&mode, CUDA_COMPUTE_MODE,
						  handle);
	result = result
			 ?: api->device_attribute(&cache, CUDA_CACHE_BYTES,
						  handle);
	result = result ?: get_capability(api, handle, &capability);
	if (result)
		return result;

	snprintf(info->driver, sizeof(info->driver), "CUDA %d.%d",
		 version / 1000, version % 1000 / 10);
	snprintf(info->passed_over, sizeof(info->passed_over), "%s",
		 reason_to_pass_over(mode, capability));
	info->software = strstr(info->name, "gpusim") != NULL;
	info->memory_bytes = memory;
	info->cache_bytes = cache;
	return 0;
}

static int cuda_list(struct gpu_list *out, struct why *why)
{
	struct cuda_api api;
	int count = 0;
	int err = cuda_api_load(&api, why);

	if (err)
		return err;
	cuda_result result = api.device_count(&count);
	if (!result && count < 1)
		return why_set(why, -ENODEV, "the NVIDIA driver finds no GPU");
	out->count = MIN(count, GPU_LIST_MAX);
	for (uint32_t i = 0; i < out->count && !result; i++) {
		out->devices[i].index = i;
		result = describe(&api, &out->devices[i]);
	}
	return cuda_errno(&api, result, "list the GPUs", why);
}

static int claim(struct cuda_device *device, struct gpu_info *info,
		 struct why *why)
{
	const struct cuda_api *api = &device->api;
	size_t free_bytes = 0, total_bytes;
	int capability = 0;
	cuda_result result = api->device_get(&device->handle, (int)info->index);

	result = result ?: get_capability(api, device->handle, &capability);
	if (!result && capability < CAPABILITY_MIN)
		return why_set(why, -ENODEV,
			       "%s has compute capability %d.%d, and the "
			       "kernels need 7.5",
			       info->name, capability / 10, capability % 10);

	/* By default the driver spins while it waits. */
	result = result
			 ?: api->context_flags(device->handle,
					       CUDA_BLOCKING_SYNC);
	result =
		result ?: api->context_retain(&device->context, device->handle);
	result = result ?: api->context_use(device->context);
	result = result ?: api->memory_info(&free_bytes, &total_bytes);
	info->free_bytes = MAX(free_bytes, 1); /* 0 would mean unknown */
	return cuda_errno(api, result, "open the GPU", why);
}

static int load_kernels(struct cuda_device *device, struct why *why)
{
	const struct cuda_api *api = &device->api;
	char log[512] = "";
	unsigned options[] = { CUDA_JIT_LOG, CUDA_JIT_LOG_BYTES };
	void *values[] = { log, (void *)(sizeof(log) - 1) };
	cuda_result result =
		api->module_load(&device->module, kernel_module_ptx,
				 ARRAY_COUNT(options), options, values);

	if (result && *log)
		return why_set(why, -EIO, "cannot compile the kernels: %.*s",
			       (int)strcspn(log, "\n"), log);
	for (int id = 0; id < KERNEL_COUNT && !result; id++)
		result = api->module_function(&device->kernels[id],
					      device->module,
					      kernel_entries[id].name);
	return cuda_errno(api, result, "load the kernels", why);
}

static void cuda_close(struct backend_device *opaque)
{
	struct cuda_device *device = (struct cuda_device *)opaque;

	if (device->module) {
		device->api.context_use(device->context);
		device->api.module_unload(device->module);
	}
	if (device->context)
		device->api.context_release(device->handle);
	free(device);
}

static int cuda_open(struct gpu_info *info, struct backend_device **out,
		     struct why *why)
{
	struct cuda_device *device = calloc(1, sizeof(*device));

	if (!device)
		return why_set(why, -ENOMEM, "out of memory");
	int err = cuda_api_load(&device->api, why);
	err = err ?: claim(device, info, why);
	err = err ?: load_kernels(device, why);
	if (err)
		cuda_close((struct backend_device *)device);
	else
		*out = (struct backend_device *)device;
	return err;
}

static void cuda_pin(struct backend_device *opaque, void *memory, size_t size)
{
	struct cuda_device *device = (struct cuda_device *)opaque;

	/*
	 * Some sandboxes refuse to pin memory. Copies still work then, but more
	 * slowly.
	 */
	device->api.context_use(device->context);
	device->api.pin(memory, size, 0);
}

static void latch(struct cuda_stream *stream, cuda_result result,
		  const char *action)
{
	if (result && !stream->failure) {
		stream->failure = result;
		stream->failed_action = action;
	}
}

/*
 * CUDA keeps a current context for each thread, and a stream may be used by one
 * thread after another. So every call sets the context first.
 */
static struct cuda_stream *enter(struct backend_stream *opaque)
{
	struct cuda_stream *stream = (struct cuda_stream *)opaque;

	latch(stream, stream->device->api.context_use(stream->device->context),
	      "use the GPU");
	return stream;
}

static void cuda_stream_close(struct backend_stream *opaque)
{
	struct cuda_stream *stream = enter(opaque);
	const struct cuda_api *api = &stream->device->api;

	for (int buffer = 0; buffer < KERNEL_BUFFER_COUNT; buffer++)
		if (stream->buffers[buffer])
			api->deallocate(stream->buffers[buffer]);
	if (stream->started)
		api->event_destroy(stream->started);
	if (stream->stopped)
		api->event_destroy(stream->stopped);
	if (stream->queue)
		api->queue_destroy(stream->queue);
	free(stream);
}

static int cuda_stream_open(struct backend_device *opaque,
			    struct backend_sizes sizes,
			    struct backend_stream **out, struct why *why)
{
	struct cuda_device *device = (struct cuda_device *)opaque;
	const struct cuda_api *api = &device->api;
	struct cuda_stream *stream = calloc(1, sizeof(*stream));

	if (!stream)
		return why_set(why, -ENOMEM, "out of memory");
	stream->device = device;

	cuda_result result = api->context_use(device->context);
	result = result ?: api->queue_create(&stream->queue, CUDA_NON_BLOCKING);
	result = result ?: api->event_create(&stream->started, 0);
	result = result ?: api->event_create(&stream->stopped, 0);
	for (int buffer = 0; buffer < KERNEL_BUFFER_COUNT && !result; buffer++)
		result = api->allocate(&stream->buffers[buffer],
				       sizes.bytes[buffer]);
	if (result)
		cuda_stream_close((struct backend_stream *)stream);
	else
		*out = (struct backend_stream *)stream;
	return cuda_errno(api, result, "allocate on the GPU", why);
}

static void cuda_upload(struct backend_stream *opaque, enum kernel_buffer to,
			const void *from, size_t size)
{
	struct cuda_stream *stream = enter(opaque);

	if (!stream->failure)
		latch(stream,
		      stream->device->api.upload(stream->buffers[to], from,
						 size, stream->queue),
		      "copy to the GPU");
}

static void cuda_launch(struct backend_stream *opaque, enum kernel_id kernel,
			uint32_t count, uint32_t flags)
{
	struct cuda_stream *stream = enter(opaque);
	struct cuda_device *device = stream->device;
	uint32_t blocks = kernel_blocks(&kernel_entries[kernel], count);
	void *arguments[] = { &stream->buffers[KERNEL_BUFFER_PAGES],
			      &stream->buffers[KERNEL_BUFFER_PLAIN],
			      &stream->buffers[KERNEL_BUFFER_SLOTS],
			      &stream->buffers[KERNEL_BUFFER_PACKED],
			      &count,
			      &flags };

	if (!stream->failure)
		latch(stream,
		      device->api.launch(device->kernels[kernel], blocks, 1, 1,
					 KERNEL_BLOCK_THREADS, 1, 1, 0,
					 stream->queue, arguments, NULL),
		      "launch a kernel");
}

static void cuda_download(struct backend_stream *opaque, void *to,
			  enum kernel_buffer from, size_t size)
{
	struct cuda_stream *stream = enter(opaque);

	if (!stream->failure)
		latch(stream,
		      stream->device->api.download(to, stream->buffers[from],
						   size, stream->queue),
		      "copy from the GPU");
}

static int cuda_wait(struct backend_stream *opaque, struct why *why)
{
	struct cuda_stream *stream = enter(opaque);
	const struct cuda_api *api = &stream->device->api;

	latch(stream, api->queue_wait(stream->queue), "run the kernels");
	return cuda_errno(api, stream->failure, stream->failed_action, why);
}

static void cuda_start_clock(struct backend_stream *opaque)
{
	struct cuda_stream *stream = enter(opaque);

	latch(stream,
	      stream->device->api.event_record(stream->started, stream->queue),
	      "time the kernels");
}

static int64_t cuda_stop_clock(struct backend_stream *opaque)
{
	struct cuda_stream *stream = enter(opaque);
	const struct cuda_api *api = &stream->device->api;
	float ms = 0;
	cuda_result result = api->event_record(stream->stopped, stream->queue);

	result = result ?: api->queue_wait(stream->queue);
	result = result
			 ?: api->event_elapsed(&ms, stream->started,
					       stream->stopped);
	latch(stream, result, "run the kernels");
	return (int64_t)((double)ms * MS_NS);
}

const struct backend backend_cuda = {
	.stream_pages_max = KERNEL_PAGES_MAX,
	.stream_runs_max = KERNEL_RUNS_MAX,
	.list = cuda_list,
	.open = cuda_open,
	.close = cuda_close,
	.pin = cuda_pin,
	.stream_open = cuda_stream_open,
	.stream_close = cuda_stream_close,
	.upload = cuda_upload,
	.launch = cuda_launch,
	.download = cuda_download,
	.wait = cuda_wait,
	.start_clock = cuda_start_clock,
	.stop_clock = cuda_stop_clock,
};
