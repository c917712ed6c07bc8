/* Takes the place of gpu/webgpu.c in a build without wgpu-native's headers. */
#include <errno.h>

#include "gpu/webgpu.h"

static int refuse(struct gpu_list *out, struct why *why)
{
	(void)out;
	return why_set(why, -ENODEV,
		       "built without wgpu-native's headers (wgpu.h, "
		       "webgpu.h); run scripts/setup-webgpu and build again");
}

int webgpu_open_module(const struct gpu_info *info,
		       const struct webgpu_module *module,
		       struct backend_device **out, struct why *why)
{
	(void)info, (void)module, (void)out;
	return refuse(NULL, why);
}

/* With no device listed, nothing else is called. */
const struct backend backend_webgpu = { .list = refuse };
