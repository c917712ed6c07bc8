#include "gpu/choose.h"

#include <errno.h>

#include "gpu/protocol.h"

bool choose_is_nearly_full(const struct gpu_info *info)
{
	return info->free_bytes &&
	       info->free_bytes < MAX((uint64_t)GIB, info->memory_bytes / 10);
}

static int open_if_spare(const struct backend *backend, struct gpu_info *info,
			 struct backend_device **out, struct why *why)
{
	if (*info->passed_over)
		return why_set(why, -EBUSY, "%s is passed over: %s", info->name,
			       info->passed_over);

	int err = backend->open(info, out, why);
	if (!err && choose_is_nearly_full(info)) {
		backend->close(*out);
		err = -ENOMEM;
	}
	if (err == -ENOMEM)
		return why_set(why, -EBUSY,
			       "%s is passed over: it is nearly full",
			       info->name);
	return err;
}

int choose_best(const struct gpu_list *list)
{
	for (uint32_t i = 0; i < list->count; i++)
		if (!list->devices[i].software)
			return (int)i;
	return 0;
}

int choose_open(const struct backend *backend, struct gpu_list *list,
		int wanted, uint32_t *index_out, struct backend_device **out,
		struct why *why)
{
	int err = -ENODEV;

	if (wanted == GPU_SPARE) {
		for (uint32_t i = 0; i < list->count && err; i++) {
			*index_out = i;
			err = open_if_spare(backend, &list->devices[i], out,
					    why);
		}
		return err;
	}
	*index_out = wanted == GPU_BEST ? choose_best(list) : wanted;
	if (*index_out >= list->count)
		return why_set(why, -ENODEV,
			       "there is no device %u, and the last is %u",
			       *index_out, list->count - 1);
	return backend->open(&list->devices[*index_out], out, why);
}
