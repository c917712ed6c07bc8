/*
 * The part of the CUDA Driver API that the simulator has, under the names that
 * the real library exports. Any thread may call any of it.
 */
#ifndef TESTS_GPUSIM_CUDA_API_H
#define TESTS_GPUSIM_CUDA_API_H

#include <stddef.h>
#include <stdint.h>

#include "tests/gpusim/result.h"

struct context;
struct event;
struct function;
struct module;
struct stream;

enum {
	STREAM_NON_BLOCKING = 1,
	EVENT_DISABLE_TIMING = 2,
	JIT_ERROR_LOG_BUFFER = 5,
	JIT_ERROR_LOG_BUFFER_SIZE = 6,
	ATTRIBUTE_MULTIPROCESSORS = 16,
	ATTRIBUTE_COMPUTE_MODE = 20,
	ATTRIBUTE_L2_BYTES = 38,
	ATTRIBUTE_MAJOR = 75,
	ATTRIBUTE_MINOR = 76,
	COMPUTE_MODE_PROHIBITED = 2,
};

#pragma GCC visibility push(default)

enum result cuInit(unsigned flags);
enum result cuDriverGetVersion(int *version);
enum result cuGetErrorName(enum result error, const char **name);
enum result cuGetErrorString(enum result error, const char **text);

enum result cuDeviceGetCount(int *count);
enum result cuDeviceGet(int *device, int ordinal);
enum result cuDeviceGetName(char *name, int capacity, int device);
enum result cuDeviceTotalMem_v2(size_t *bytes, int device);
enum result cuDeviceGetAttribute(int *value, int attribute, int device);
enum result cuDevicePrimaryCtxSetFlags_v2(int device, unsigned flags);
enum result cuDevicePrimaryCtxRetain(struct context **out, int device);
enum result cuDevicePrimaryCtxRelease_v2(int device);
enum result cuCtxSetCurrent(struct context *context);
enum result cuCtxSynchronize(void);

enum result cuModuleLoadDataEx(struct module **out, const void *image,
			       unsigned count, int *options, void **values);
enum result cuModuleUnload(struct module *module);
enum result cuModuleGetFunction(struct function **out, struct module *module,
				const char *name);
enum result cuLaunchKernel(struct function *function, unsigned grid_x,
			   unsigned grid_y, unsigned grid_z, unsigned block_x,
			   unsigned block_y, unsigned block_z,
			   unsigned shared_bytes, struct stream *stream,
			   void **params, void **extra);

enum result cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes);
enum result cuMemAlloc_v2(uint64_t *out, size_t size);
enum result cuMemFree_v2(uint64_t address);
enum result cuMemHostRegister_v2(void *host, size_t size, unsigned flags);
enum result cuMemHostUnregister(void *host);
enum result cuMemsetD8_v2(uint64_t to, unsigned char value, size_t size);
enum result cuMemsetD8Async(uint64_t to, unsigned char value, size_t size,
			    struct stream *stream);
enum result cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t size);
enum result cuMemcpyDtoH_v2(void *to, uint64_t from, size_t size);
enum result cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t size,
				 struct stream *stream);
enum result cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t size,
				 struct stream *stream);

enum result cuStreamCreate(struct stream **out, unsigned flags);
enum result cuStreamDestroy_v2(struct stream *stream);
enum result cuStreamSynchronize(struct stream *stream);
enum result cuEventCreate(struct event **out, unsigned flags);
enum result cuEventDestroy_v2(struct event *event);
enum result cuEventRecord(struct event *event, struct stream *stream);
enum result cuEventSynchronize(struct event *event);
enum result cuEventElapsedTime(float *ms, struct event *start,
			       struct event *end);

#pragma GCC visibility pop

#endif
