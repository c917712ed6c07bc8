/*
 * wgpu-native's C API, loaded at run time, and the adapters that it finds.
 * Only in a build that has its headers.
 */
#ifndef GPU_WEBGPU_API_H
#define GPU_WEBGPU_API_H

#include <wgpu.h>

#include "base/log.h"
#include "gpu/info.h"

/* clang-format off */
#define WEBGPU_FUNCTIONS(X) \
	X(GetVersion) X(CreateInstance) X(InstanceEnumerateAdapters) \
	X(InstanceRelease) X(AdapterGetInfo) X(AdapterInfoFreeMembers) \
	X(AdapterRequestDevice) X(AdapterRelease) X(DeviceGetQueue) \
	X(DeviceCreateShaderModule) X(DeviceCreateBindGroupLayout) \
	X(DeviceCreatePipelineLayout) X(DeviceCreateComputePipeline) \
	X(DeviceCreateBuffer) X(DeviceCreateBindGroup) \
	X(DeviceCreateCommandEncoder) X(DevicePoll) X(DeviceRelease) \
	X(QueueWriteBuffer) X(QueueSubmit) X(QueueRelease) \
	X(CommandEncoderBeginComputePass) X(CommandEncoderCopyBufferToBuffer) \
	X(CommandEncoderFinish) X(CommandEncoderRelease) \
	X(CommandBufferRelease) X(ComputePassEncoderSetPipeline) \
	X(ComputePassEncoderSetBindGroup) \
	X(ComputePassEncoderDispatchWorkgroups) X(ComputePassEncoderEnd) \
	X(ComputePassEncoderRelease) X(BufferMapAsync) \
	X(BufferGetConstMappedRange) X(BufferUnmap) X(BufferRelease) \
	X(ShaderModuleRelease) X(BindGroupLayoutRelease) X(BindGroupRelease) \
	X(PipelineLayoutRelease) X(ComputePipelineRelease)
/* clang-format on */

struct webgpu_api {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a member's name */
#define WEBGPU_MEMBER(name) __typeof__(wgpu##name) *name;
	WEBGPU_FUNCTIONS(WEBGPU_MEMBER)
#undef WEBGPU_MEMBER
	WGPUInstance instance;
	WGPUAdapter *adapters;
	size_t adapter_count; /* at least 1 */
};

/* -ENODEV without the library or an adapter, and then nothing is held. */
int webgpu_api_open(struct webgpu_api *api, struct why *why);
void webgpu_api_close(struct webgpu_api *api);

/* Fills in the names, and whether and why accel=auto leaves it alone. */
void webgpu_describe(const WGPUAdapterInfo *adapter, struct gpu_info *info);

/* Copies `text` as one line, cut to fit. */
void webgpu_copy_text(char *to, size_t capacity, WGPUStringView text);

#endif
