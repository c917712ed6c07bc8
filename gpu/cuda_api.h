/*
 * The part of the CUDA Driver API that we call, declared here so that building
 * needs no toolkit. tests/gpu/test_cuda_api.py holds it against cuda.h.
 */
#ifndef GPU_CUDA_API_H
#define GPU_CUDA_API_H

#include <stddef.h>

#include "base/log.h"

typedef unsigned cuda_result;
typedef unsigned long long cuda_address;
typedef struct CUctx_st *cuda_context;
typedef struct CUmod_st *cuda_module;
typedef struct CUfunc_st *cuda_function;
typedef struct CUstream_st *cuda_queue;
typedef struct CUevent_st *cuda_event;

/* X(our name, cuda.h's name, value) */
#define CUDA_CONSTANTS(X)                                                      \
	X(CUDA_NO_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                         \
	X(CUDA_STUB, CUDA_ERROR_STUB_LIBRARY, 34)                              \
	X(CUDA_NO_DEVICE, CUDA_ERROR_NO_DEVICE, 100)                           \
	X(CUDA_COMPUTE_MODE, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 20)             \
	X(CUDA_CACHE_BYTES, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)             \
	X(CUDA_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)        \
	X(CUDA_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)        \
	X(CUDA_MODE_SHARED, CU_COMPUTEMODE_DEFAULT, 0)                         \
	X(CUDA_MODE_PROHIBITED, CU_COMPUTEMODE_PROHIBITED, 2)                  \
	X(CUDA_BLOCKING_SYNC, CU_CTX_SCHED_BLOCKING_SYNC, 4)                   \
	X(CUDA_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)                        \
	X(CUDA_JIT_LOG, CU_JIT_ERROR_LOG_BUFFER, 5)                            \
	X(CUDA_JIT_LOG_BYTES, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)

/* X(our name, the driver's symbol, parameters). Each returns cuda_result. */
/* clang-format off */
#define CUDA_FUNCTIONS(X) \
	X(init, cuInit, unsigned) \
	X(version, cuDriverGetVersion, int *) \
	X(error_name, cuGetErrorName, cuda_result, const char **) \
	X(device_count, cuDeviceGetCount, int *) \
	X(device_get, cuDeviceGet, int *, int) \
	X(device_name, cuDeviceGetName, char *, int, int) \
	X(device_memory, cuDeviceTotalMem_v2, size_t *, int) \
	X(device_attribute, cuDeviceGetAttribute, int *, unsigned, int) \
	X(context_flags, cuDevicePrimaryCtxSetFlags_v2, int, unsigned) \
	X(context_retain, cuDevicePrimaryCtxRetain, cuda_context *, int) \
	X(context_release, cuDevicePrimaryCtxRelease_v2, int) \
	X(context_use, cuCtxSetCurrent, cuda_context) \
	X(memory_info, cuMemGetInfo_v2, size_t *, size_t *) \
	X(allocate, cuMemAlloc_v2, cuda_address *, size_t) \
	X(deallocate, cuMemFree_v2, cuda_address) \
	X(pin, cuMemHostRegister_v2, void *, size_t, unsigned) \
	X(upload, cuMemcpyHtoDAsync_v2, cuda_address, const void *, size_t, \
	  cuda_queue) \
	X(download, cuMemcpyDtoHAsync_v2, void *, cuda_address, size_t, \
	  cuda_queue) \
	X(module_load, cuModuleLoadDataEx, cuda_module *, const void *, \
	  unsigned, unsigned *, void **) \
	X(module_unload, cuModuleUnload, cuda_module) \
	X(module_function, cuModuleGetFunction, cuda_function *, cuda_module, \
	  const char *) \
	X(launch, cuLaunchKernel, cuda_function, unsigned, unsigned, unsigned, \
	  unsigned, unsigned, unsigned, unsigned, cuda_queue, void **, void **) \
	X(queue_create, cuStreamCreate, cuda_queue *, unsigned) \
	X(queue_destroy, cuStreamDestroy_v2, cuda_queue) \
	X(queue_wait, cuStreamSynchronize, cuda_queue) \
	X(event_create, cuEventCreate, cuda_event *, unsigned) \
	X(event_destroy, cuEventDestroy_v2, cuda_event) \
	X(event_record, cuEventRecord, cuda_event, cuda_queue) \
	X(event_elapsed, cuEventElapsedTime, float *, cuda_event, cuda_event)
/* clang-format on */

#define CUDA_CONSTANT(ours, theirs, value) ours = (value),
enum { CUDA_CONSTANTS(CUDA_CONSTANT) };

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define CUDA_MEMBER(ours, symbol, ...) cuda_result (*ours)(__VA_ARGS__);
struct cuda_api {
	CUDA_FUNCTIONS(CUDA_MEMBER)
};

/*
 * Loads and initialises the driver, which is never unloaded. A process must not
 * fork after this, since CUDA does not work in the child.
 */
int cuda_api_load(struct cuda_api *api, struct why *why);

/* 0 for success. Otherwise -EIO, and "cannot <action>: <the error's name>". */
int cuda_errno(const struct cuda_api *api, cuda_result result,
	       const char *action, struct why *why);

#endif
