/* What is known about a device. Plain bytes: it crosses between processes. */
#ifndef GPU_INFO_H
#define GPU_INFO_H

#include <stdint.h>

enum gpu_api { GPU_CUDA, GPU_WEBGPU, GPU_API_COUNT };

enum { GPU_LIST_MAX = 32 };

struct gpu_info {
	char name[128];
	char driver[96]; /* "CUDA 13.0" */
	/* Why accel=auto leaves it alone ("it is in exclusive mode"), or "". */
	char passed_over[96];
	uint32_t index;	   /* its place in the list */
	uint32_t software; /* a CPU stands in, so timings are no GPU's */
	/* Each of these is 0 when unknown. */
	uint64_t memory_bytes;
	uint64_t free_bytes; /* known once the device is open */
	uint64_t cache_bytes;
};

struct gpu_list {
	uint32_t count;
	struct gpu_info devices[GPU_LIST_MAX];
};

#endif
