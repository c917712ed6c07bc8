/* Takes the place of gpu/webgpu.c in a build without wgpu-native's headers. */
#include <errno.h>

#include "gpu/backend.h"

static int refuse(struct gpu_list *out, struct why *why)
{
	(void)out;
	return why_set(why, -ENODEV,
		       "built without wgpu-native's headers (wgpu.h, "
		       "webgpu.h); run scripts/setup-webgpu and build again");
}

/* With no device listed, nothing else is called. */
const struct backend backend_webgpu = { .list = refuse };
