/* What the WebGPU backend offers besides gpu/backend.h. */
#ifndef GPU_WEBGPU_H
#define GPU_WEBGPU_H

#include "gpu/backend.h"

/* Kernels that take the bindings of ptxgen/abi.h, or the first few of them. */
struct webgpu_module {
	const char *wgsl;
	const struct kernel_entry *entries; /* launch() takes an index */
	int entry_count;		    /* at most KERNEL_COUNT */
};

/* As backend_webgpu.open(), with `module` in place of the built-in kernels. */
int webgpu_open_module(const struct gpu_info *info,
		       const struct webgpu_module *module,
		       struct backend_device **out, struct why *why);

#endif
