#include "gpu/cuda_api.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/backend.h"

#define SYMBOL(ours, symbol, ...) { #symbol, offsetof(struct cuda_api, ours) },
static const struct {
	const char *name;
	size_t offset;
} symbols[] = { CUDA_FUNCTIONS(SYMBOL) };

int cuda_errno(const struct cuda_api *api, cuda_result result,
	       const char *action, struct why *why)
{
	const char *name = NULL;

	if (!result)
		return 0;
	api->error_name(result, &name);
	return why_set(why, result == CUDA_NO_MEMORY ? -ENOMEM : -EIO,
		       "cannot %s: %s (%u)", action, name ? name : "CUDA error",
		       result);
}

static int initialise(const struct cuda_api *api, struct why *why)
{
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");
	cuda_result result = api->init(0);

	if (result == CUDA_NO_DEVICE && visible)
		return why_set(why, -ENODEV,
			       "no NVIDIA GPU is visible with "
			       "CUDA_VISIBLE_DEVICES='%s'",
			       visible);
	if (result == CUDA_NO_DEVICE)
		return why_set(why, -ENODEV, "the NVIDIA driver finds no GPU");
	if (result == CUDA_STUB)
		return why_set(why, -ENODEV,
			       "libcuda.so.1 is the toolkit's stub; install "
			       "the NVIDIA driver");
	return cuda_errno(api, result, "start the NVIDIA driver", why);
}

int cuda_api_load(struct cuda_api *api, struct why *why)
{
	void *library = backend_load_library("libcuda.so.1");

	if (!library)
		return why_set(why, -ENODEV,
			       "no driver (%s); install the NVIDIA driver",
			       dlerror());
	for (size_t i = 0; i < ARRAY_COUNT(symbols); i++) {
		void *function = dlsym(library, symbols[i].name);

		if (!function)
			return why_set(why, -ENODEV,
				       "the NVIDIA driver lacks %s; install "
				       "release 450 or later",
				       symbols[i].name);
		memcpy((char *)api + symbols[i].offset, &function,
		       sizeof(function));
	}
	return initialise(api, why);
}
