#include "gpu/backend.h"

#include <dlfcn.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

static const struct backend *const backends[GPU_API_COUNT] = {
	[GPU_CUDA] = &backend_cuda,
	[GPU_WEBGPU] = &backend_webgpu,
};

const struct backend *backend_find(enum gpu_api api)
{
	return backends[api];
}

struct backend_sizes backend_sizes_for_pages(uint32_t count)
{
	struct backend_sizes sizes;

	for (int buffer = 0; buffer < KERNEL_BUFFER_COUNT; buffer++)
		sizes.bytes[buffer] = (size_t)count * PAGE_BYTES;
	sizes.bytes[KERNEL_BUFFER_PAGES] = count * sizeof(struct kernel_page);
	return sizes;
}

struct backend_sizes backend_sizes_for_runs(uint32_t count)
{
	struct backend_sizes sizes;

	for (int buffer = 0; buffer < KERNEL_BUFFER_COUNT; buffer++)
		sizes.bytes[buffer] = kernel_run_buffer_bytes(buffer, count);
	return sizes;
}

/*
 * The driver runs the compiled kernels that it finds in its cache, so nobody
 * else may be able to write to that directory.
 */
static bool make_private_memory_directory(const char *path)
{
	struct statfs filesystem;
	struct stat status;

	mkdir(path, 0700);
	return !lstat(path, &status) && S_ISDIR(status.st_mode) &&
	       status.st_uid == geteuid() && !(status.st_mode & 077) &&
	       !statfs(path, &filesystem) && filesystem.f_type == TMPFS_MAGIC;
}

static void redirect_caches(void)
{
	char path[64];

	snprintf(path, sizeof(path), "/dev/shm/pleatfs-kernels-%u", geteuid());
	if (make_private_memory_directory(path)) {
		setenv("CUDA_CACHE_PATH", path, 1);
		setenv("CUDA_CACHE_MAXSIZE", "33554432", 1);
		setenv("XDG_CACHE_HOME", path, 1);
		setenv("MESA_SHADER_CACHE_DIR", path, 1);
		setenv("MESA_SHADER_CACHE_MAX_SIZE", "32M", 1);
	} else {
		setenv("CUDA_CACHE_DISABLE", "1", 1);
		setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);
	}
	setenv("__GL_SHADER_DISK_CACHE", "0", 1);
}

void *backend_load_library(const char *name)
{
	void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);

	if (library)
		redirect_caches();
	return library;
}
