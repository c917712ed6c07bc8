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

size_t backend_buffer_bytes(enum kernel_buffer buffer, uint32_t pages)
{
	return (size_t)pages * (buffer == KERNEL_BUFFER_PAGES
					? sizeof(struct kernel_page)
					: PAGE_BYTES);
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
