/*
 * gpu/backend.h on WebGPU, with its default limits.
 *
 * A device has one queue, which its streams share under one lock. wgpu-native
 * runs callbacks inside our own calls, so they hold that lock too. It reports
 * errors for the device and aborts on any submission after one, so the first
 * error ends every stream.
 */
#include "gpu/webgpu.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/webgpu_api.h"

enum {
	BINDING_BYTES_MAX = 128 * MIB,
	PARAMS_BINDING = KERNEL_BUFFER_COUNT,
	BINDING_COUNT,
};

struct params {
	uint32_t count, flags, padding[2];
};

struct webgpu_device {
	struct webgpu_api api;
	pthread_mutex_t lock;
	WGPUDevice handle;
	WGPUQueue queue;
	WGPUBindGroupLayout bindings;
	const struct kernel_entry *entries;
	WGPUComputePipeline kernels[KERNEL_COUNT];
	char failure[400]; /* B3; "" until then */
	bool out_of_memory;
};

/* The host cannot map a storage buffer, so a download goes through another. */
struct readback {
	WGPUBuffer buffer; /* made on first use */
	void *to;	   /* NULL unless a download is under way */
	size_t size;
};

struct webgpu_stream {
	struct webgpu_device *device;
	struct backend_sizes sizes;
	WGPUBuffer buffers[BINDING_COUNT];
	WGPUBindGroup group;
	struct readback readbacks[KERNEL_BUFFER_COUNT];
};

static WGPUStringView text(const char *string)
{
	return (WGPUStringView){ string, strlen(string) };
}

static void latch(struct webgpu_device *device, WGPUStringView message)
{
	if (!*device->failure)
		webgpu_copy_text(device->failure, sizeof(device->failure),
				 message);
	if (!*device->failure)
		strcpy(device->failure, "WebGPU gave no reason");
}

static int status(const struct webgpu_device *device, const char *action,
		  struct why *why)
{
	if (!*device->failure)
		return 0;
	return why_set(why, device->out_of_memory ? -ENOMEM : -EIO,
		       "cannot %s: %s", action, device->failure);
}

static void on_error(const WGPUDevice *handle, WGPUErrorType type,
		     WGPUStringView message, void *opaque, void *unused)
{
	struct webgpu_device *device = opaque;

	(void)handle, (void)unused;
	device->out_of_memory |= type == WGPUErrorType_OutOfMemory;
	latch(device, message);
}

static void on_lost(const WGPUDevice *handle, WGPUDeviceLostReason reason,
		    WGPUStringView message, void *device, void *unused)
{
	(void)handle, (void)reason, (void)unused;
	latch(device, message);
}

static void on_device(WGPURequestDeviceStatus outcome, WGPUDevice handle,
		      WGPUStringView message, void *opaque, void *unused)
{
	struct webgpu_device *device = opaque;

	(void)unused;
	if (outcome == WGPURequestDeviceStatus_Success)
		device->handle = handle;
	else
		latch(device, message);
}

static void on_mapped(WGPUMapAsyncStatus outcome, WGPUStringView message,
		      void *device, void *unmapped)
{
	--*(unsigned *)unmapped;
	if (outcome != WGPUMapAsyncStatus_Success)
		latch(device, message);
}

static int webgpu_list(struct gpu_list *out, struct why *why)
{
	struct webgpu_api api;
	int err = webgpu_api_open(&api, why);

	if (err)
		return err;
	out->count = MIN(api.adapter_count, GPU_LIST_MAX);
	for (uint32_t i = 0; i < out->count; i++) {
		WGPUAdapterInfo adapter = { 0 };

		api.AdapterGetInfo(api.adapters[i], &adapter);
		out->devices[i].index = i;
		webgpu_describe(&adapter, &out->devices[i]);
		api.AdapterInfoFreeMembers(adapter);
	}
	webgpu_api_close(&api);
	return 0;
}

static int claim(struct webgpu_device *device, const struct gpu_info *info,
		 struct why *why)
{
	const struct webgpu_api *api = &device->api;
	WGPUDeviceDescriptor descriptor = {
		.deviceLostCallbackInfo = {
			.mode = WGPUCallbackMode_AllowSpontaneous,
			.callback = on_lost,
			.userdata1 = device,
		},
		.uncapturedErrorCallbackInfo = { .callback = on_error,
						 .userdata1 = device },
	};
	WGPURequestDeviceCallbackInfo answer = {
		.mode = WGPUCallbackMode_AllowSpontaneous,
		.callback = on_device,
		.userdata1 = device,
	};

	if (info->index >= api->adapter_count)
		return why_set(why, -ENODEV, "%s has gone", info->name);
	api->AdapterRequestDevice(api->adapters[info->index], &descriptor,
				  answer);
	if (device->handle)
		device->queue = api->DeviceGetQueue(device->handle);
	else
		latch(device, text("the request was not answered"));
	return status(device, "open the adapter", why);
}

static WGPUBindGroupLayout create_bindings(struct webgpu_device *device)
{
	WGPUBindGroupLayoutEntry entries[BINDING_COUNT];

	for (uint32_t i = 0; i < BINDING_COUNT; i++)
		entries[i] = (WGPUBindGroupLayoutEntry){
			.binding = i,
			.visibility = WGPUShaderStage_Compute,
			.buffer.type = i == PARAMS_BINDING
					       ? WGPUBufferBindingType_Uniform
					       : WGPUBufferBindingType_Storage,
		};
	return device->api.DeviceCreateBindGroupLayout(
		device->handle,
		&(WGPUBindGroupLayoutDescriptor){ .entryCount = BINDING_COUNT,
						  .entries = entries });
}

static int load_kernels(struct webgpu_device *device,
			const struct webgpu_module *module, struct why *why)
{
	const struct webgpu_api *api = &device->api;
	WGPUShaderSourceWGSL source = {
		.chain.sType = WGPUSType_ShaderSourceWGSL,
		.code = text(module->wgsl),
	};
	WGPUShaderModuleDescriptor shader = { .nextInChain = &source.chain };
	WGPUPipelineLayoutDescriptor layout = {
		.bindGroupLayoutCount = 1,
		.bindGroupLayouts = &device->bindings,
	};
	WGPUComputePipelineDescriptor kernel = { 0 };

	device->entries = module->entries;
	device->bindings = create_bindings(device);
	kernel.layout =
		api->DeviceCreatePipelineLayout(device->handle, &layout);
	kernel.compute.module =
		api->DeviceCreateShaderModule(device->handle, &shader);
	for (int id = 0; id < module->entry_count && !*device->failure; id++) {
		kernel.compute.entryPoint = text(module->entries[id].name);
		device->kernels[id] = api->DeviceCreateComputePipeline(
			device->handle, &kernel);
	}
	api->ShaderModuleRelease(kernel.compute.module);
	api->PipelineLayoutRelease(kernel.layout);
	return status(device, "compile the kernels", why);
}

static void webgpu_close(struct backend_device *opaque)
{
	struct webgpu_device *device = (struct webgpu_device *)opaque;
	struct webgpu_api *api = &device->api;

	for (int id = 0; id < KERNEL_COUNT; id++)
		if (device->kernels[id])
			api->ComputePipelineRelease(device->kernels[id]);
	if (device->bindings)
		api->BindGroupLayoutRelease(device->bindings);
	if (device->queue)
		api->QueueRelease(device->queue);
	if (device->handle)
		api->DeviceRelease(device->handle);
	webgpu_api_close(api);
	pthread_mutex_destroy(&device->lock);
	free(device);
}

int webgpu_open_module(const struct gpu_info *info,
		       const struct webgpu_module *module,
		       struct backend_device **out, struct why *why)
{
	struct webgpu_device *device = calloc(1, sizeof(*device));

	if (!device)
		return why_set(why, -ENOMEM, "out of memory");
	pthread_mutex_init(&device->lock, NULL);

	int err = webgpu_api_open(&device->api, why);
	err = err ?: claim(device, info, why);
	err = err ?: load_kernels(device, module, why);
	if (err)
		webgpu_close((struct backend_device *)device);
	else
		*out = (struct backend_device *)device;
	return err;
}

static int webgpu_open(struct gpu_info *info, struct backend_device **out,
		       struct why *why)
{
	static const struct webgpu_module built_in = { kernel_module_wgsl,
						       kernel_entries,
						       KERNEL_COUNT };

	return webgpu_open_module(info, &built_in, out, why);
}

static struct webgpu_stream *enter(struct backend_stream *opaque)
{
	struct webgpu_stream *stream = (struct webgpu_stream *)opaque;

	pthread_mutex_lock(&stream->device->lock);
	return stream;
}

static void leave(struct webgpu_stream *stream)
{
	pthread_mutex_unlock(&stream->device->lock);
}

static WGPUBuffer create_buffer(struct webgpu_device *device, size_t size,
				WGPUBufferUsage usage)
{
	WGPUBufferDescriptor descriptor = {
		.usage = usage | WGPUBufferUsage_CopyDst,
		.size = size,
	};

	return device->api.DeviceCreateBuffer(device->handle, &descriptor);
}

static void create_buffers(struct webgpu_stream *stream)
{
	struct webgpu_device *device = stream->device;
	WGPUBindGroupEntry entries[BINDING_COUNT];
	WGPUBindGroupDescriptor group = { .layout = device->bindings,
					  .entryCount = BINDING_COUNT,
					  .entries = entries };

	for (int i = 0; i < KERNEL_BUFFER_COUNT; i++)
		stream->buffers[i] = create_buffer(
			device, stream->sizes.bytes[i],
			WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc);
	stream->buffers[PARAMS_BINDING] = create_buffer(
		device, sizeof(struct params), WGPUBufferUsage_Uniform);
	for (uint32_t i = 0; i < BINDING_COUNT; i++)
		entries[i] = (WGPUBindGroupEntry){ .binding = i,
						   .buffer = stream->buffers[i],
						   .size = WGPU_WHOLE_SIZE };
	stream->group =
		device->api.DeviceCreateBindGroup(device->handle, &group);
}

static void webgpu_stream_close(struct backend_stream *opaque)
{
	struct webgpu_stream *stream = enter(opaque);
	const struct webgpu_api *api = &stream->device->api;

	api->BindGroupRelease(stream->group);
	for (int i = 0; i < BINDING_COUNT; i++)
		api->BufferRelease(stream->buffers[i]);
	for (int i = 0; i < KERNEL_BUFFER_COUNT; i++)
		if (stream->readbacks[i].buffer)
			api->BufferRelease(stream->readbacks[i].buffer);
	leave(stream);
	free(stream);
}

static int webgpu_stream_open(struct backend_device *opaque,
			      struct backend_sizes sizes,
			      struct backend_stream **out, struct why *why)
{
	struct webgpu_stream *stream = calloc(1, sizeof(*stream));

	if (!stream)
		return why_set(why, -ENOMEM, "out of memory");
	stream->device = (struct webgpu_device *)opaque;
	stream->sizes = sizes;

	enter((struct backend_stream *)stream);
	create_buffers(stream);
	int err = status(stream->device, "allocate on the GPU", why);
	leave(stream);
	if (err)
		webgpu_stream_close((struct backend_stream *)stream);
	else
		*out = (struct backend_stream *)stream;
	return err;
}

/*
 * WebGPU copies the bytes at once, and they reach the buffer before the next
 * submission runs.
 */
static void write_buffer(struct webgpu_stream *stream, int binding,
			 const void *from, size_t size)
{
	struct webgpu_device *device = stream->device;

	if (!*device->failure)
		device->api.QueueWriteBuffer(
			device->queue, stream->buffers[binding], 0, from, size);
}

static void webgpu_upload(struct backend_stream *opaque, enum kernel_buffer to,
			  const void *from, size_t size)
{
	struct webgpu_stream *stream = enter(opaque);

	write_buffer(stream, to, from, size);
	leave(stream);
}

static void submit(struct webgpu_device *device, WGPUCommandEncoder encoder)
{
	const struct webgpu_api *api = &device->api;
	WGPUCommandBuffer commands = api->CommandEncoderFinish(encoder, NULL);

	if (!*device->failure)
		api->QueueSubmit(device->queue, 1, &commands);
	api->CommandBufferRelease(commands);
	api->CommandEncoderRelease(encoder);
}

static void webgpu_launch(struct backend_stream *opaque, enum kernel_id kernel,
			  uint32_t count, uint32_t flags)
{
	struct webgpu_stream *stream = enter(opaque);
	struct webgpu_device *device = stream->device;
	const struct webgpu_api *api = &device->api;
	struct params params = { .count = count, .flags = flags };
	WGPUCommandEncoder encoder =
		api->DeviceCreateCommandEncoder(device->handle, NULL);
	WGPUComputePassEncoder pass =
		api->CommandEncoderBeginComputePass(encoder, NULL);

	write_buffer(stream, PARAMS_BINDING, &params, sizeof(params));
	api->ComputePassEncoderSetPipeline(pass, device->kernels[kernel]);
	api->ComputePassEncoderSetBindGroup(pass, 0, stream->group, 0, NULL);
	api->ComputePassEncoderDispatchWorkgroups(
		pass, kernel_warps(&device->entries[kernel], count), 1, 1);
	api->ComputePassEncoderEnd(pass);
	api->ComputePassEncoderRelease(pass);
	submit(device, encoder);
	leave(stream);
}

static void map_readbacks(struct webgpu_stream *stream)
{
	struct webgpu_device *device = stream->device;
	unsigned unmapped = 0;
	WGPUBufferMapCallbackInfo answer = {
		.mode = WGPUCallbackMode_AllowSpontaneous,
		.callback = on_mapped,
		.userdata1 = device,
		.userdata2 = &unmapped,
	};

	for (int i = 0; i < KERNEL_BUFFER_COUNT; i++) {
		const struct readback *readback = &stream->readbacks[i];

		if (!readback->to)
			continue;
		unmapped++;
		device->api.BufferMapAsync(readback->buffer, WGPUMapMode_Read,
					   0, readback->size, answer);
	}
	do
		device->api.DevicePoll(device->handle, true, NULL);
	while (unmapped);
}

static void finish(struct webgpu_stream *stream)
{
	struct webgpu_device *device = stream->device;

	if (!*device->failure)
		map_readbacks(stream);
	for (int i = 0; i < KERNEL_BUFFER_COUNT && !*device->failure; i++) {
		struct readback *readback = &stream->readbacks[i];

		if (!readback->to)
			continue;
		memcpy(readback->to,
		       device->api.BufferGetConstMappedRange(readback->buffer,
							     0, readback->size),
		       readback->size);
		device->api.BufferUnmap(readback->buffer);
		readback->to = NULL;
	}
}

static void webgpu_download(struct backend_stream *opaque, void *to,
			    enum kernel_buffer from, size_t size)
{
	struct webgpu_stream *stream = enter(opaque);
	struct webgpu_device *device = stream->device;
	struct readback *readback = &stream->readbacks[from];

	if (readback->to)
		finish(stream);
	if (!readback->buffer)
		readback->buffer =
			create_buffer(device, stream->sizes.bytes[from],
				      WGPUBufferUsage_MapRead);
	readback->to = to;
	readback->size = size;

	WGPUCommandEncoder encoder =
		device->api.DeviceCreateCommandEncoder(device->handle, NULL);
	device->api.CommandEncoderCopyBufferToBuffer(
		encoder, stream->buffers[from], 0, readback->buffer, 0, size);
	submit(device, encoder);
	leave(stream);
}

static int webgpu_wait(struct backend_stream *opaque, struct why *why)
{
	struct webgpu_stream *stream = enter(opaque);

	finish(stream);
	int err = status(stream->device, "run the kernels", why);
	leave(stream);
	return err;
}

const struct backend backend_webgpu = {
	.stream_pages_max = BINDING_BYTES_MAX / PAGE_BYTES,
	.stream_runs_max =
		BINDING_BYTES_MAX / sizeof(struct kernel_run_scratch),
	.list = webgpu_list,
	.open = webgpu_open,
	.close = webgpu_close,
	.stream_open = webgpu_stream_open,
	.stream_close = webgpu_stream_close,
	.upload = webgpu_upload,
	.launch = webgpu_launch,
	.download = webgpu_download,
	.wait = webgpu_wait,
};
