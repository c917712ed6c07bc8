/*
 * What CUDA and WebGPU both provide: a device with the kernels loaded, and
 * streams that copy and launch in order. gpu/pipeline.c does the rest.
 *
 * Invariants:
 *   B1  A stream owns the four buffers of ptxgen/abi.h. Its operations take
 *       effect in the order they were queued, as late as wait().
 *   B2  Host memory given to upload() or download() stays valid and untouched
 *       until wait(). Copies start at the buffer's first byte, and their size
 *       is a non-zero multiple of 4.
 *   B3  The first error latches in the stream, and wait() reports it.
 *
 * Threads: one thread at a time for each stream, and several streams at once.
 * A backend may block for ever or abort: a mount runs it in a helper process.
 * Errors:  -ENODEV for a missing library or device, otherwise -EIO. `why`
 *          names the cause in lower case, and what to install if that helps.
 */
#ifndef GPU_BACKEND_H
#define GPU_BACKEND_H

#include <stddef.h>

#include "base/log.h"
#include "gpu/info.h"
#include "ptxgen/abi.h"

/* Each backend casts these to its own types. */
struct backend_device;
struct backend_stream;

/* The size of each buffer of a stream. */
struct backend_sizes {
	size_t bytes[KERNEL_BUFFER_COUNT];
};

struct backend {
	uint32_t stream_pages_max, stream_runs_max;

	/* Fills a zeroed `out` with at least one device, and claims none. */
	int (*list)(struct gpu_list *out, struct why *why);
	/* `info` is from list(). May set its free_bytes. */
	int (*open)(struct gpu_info *info, struct backend_device **out,
		    struct why *why);
	/* Its streams are closed first. */
	void (*close)(struct backend_device *device);
	/* Speeds up copies of this memory until close(). May be NULL. */
	void (*pin)(struct backend_device *device, void *memory, size_t size);

	int (*stream_open)(struct backend_device *device,
			   struct backend_sizes sizes,
			   struct backend_stream **out, struct why *why);
	void (*stream_close)(struct backend_stream *stream);

	void (*upload)(struct backend_stream *stream, enum kernel_buffer to,
		       const void *from, size_t size);
	void (*launch)(struct backend_stream *stream, enum kernel_id kernel,
		       uint32_t count, uint32_t flags);
	void (*download)(struct backend_stream *stream, void *to,
			 enum kernel_buffer from, size_t size);
	/* Sleeps until all that was queued is done. */
	int (*wait)(struct backend_stream *stream, struct why *why);

	/*
	 * The device's own stopwatch around what is queued between the two.
	 * stop_clock() waits, and gives nanoseconds. Both may be NULL.
	 */
	void (*start_clock)(struct backend_stream *stream);
	int64_t (*stop_clock)(struct backend_stream *stream);
};

extern const struct backend backend_cuda;
extern const struct backend backend_webgpu;

const struct backend *backend_find(enum gpu_api api);

struct backend_sizes backend_sizes_for_pages(uint32_t count);
struct backend_sizes backend_sizes_for_runs(uint32_t count);

/*
 * Loads a driver with dlopen(). It also sets environment variables that move
 * the caches of compiled kernels out of the home directory, which may be inside
 * our own mount.
 */
void *backend_load_library(const char *name);

#endif
