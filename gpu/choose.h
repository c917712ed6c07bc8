/* Which of a backend's devices to open. */
#ifndef GPU_CHOOSE_H
#define GPU_CHOOSE_H

#include <stdbool.h>

#include "gpu/backend.h"

/*
 * Whether so little memory is free that other programs may need it: under 1
 * GiB, or under a tenth.
 */
bool choose_is_nearly_full(const struct gpu_info *info);

/* The index that GPU_BEST stands for. */
int choose_best(const struct gpu_list *list);

/*
 * Opens the device of `list` that `wanted` names, and sets its index. `wanted`
 * has the meaning of gpu_order.device. Returns -EBUSY if it is GPU_SPARE and no
 * device is spare.
 */
int choose_open(const struct backend *backend, struct gpu_list *list,
		int wanted, uint32_t *index_out, struct backend_device **out,
		struct why *why);

#endif
