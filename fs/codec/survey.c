#include "fs/codec/survey.h"

#include <stdio.h>

#include "fs/codec/selftest.h"
#include "fs/codec/tuning.h"
#include "gpu/choose.h"

/*
 * Starts a helper and runs the self-test. With no slots, it only lists the
 * devices.
 */
static int ask_helper(struct survey_entry *entry, int device, unsigned slots,
		      struct gpu_greeting *greeting)
{
	struct gpu_order order = { entry->api, device, slots };
	int64_t deadline_ns =
		monotonic_ns() + codec_default_tuning(&entry->options).start_ns;
	struct gpu_link *link;
	struct selftest_rates rates;
	int err = gpu_link_open(&order, &link, &entry->why);

	if (err)
		return err;
	err = gpu_link_greet(link, deadline_ns, greeting, &entry->why);
	if (!err && slots) {
		entry->info = greeting->list.devices[greeting->opened];
		err = selftest_run(link, deadline_ns, &rates, &entry->why);
	}
	gpu_link_close(link);
	return err;
}

static struct survey_entry *add_entry(struct survey *survey,
				      enum accel_kind kind)
{
	struct survey_entry *entry = &survey->entries[survey->count++];

	*entry = (struct survey_entry){
		.options.accel = kind,
		.api = kind == ACCEL_CUDA ? GPU_CUDA : GPU_WEBGPU,
	};
	snprintf(entry->accel, sizeof(entry->accel), "%s", accel_name(kind));
	return entry;
}

static void try_device(struct survey_entry *entry, int device)
{
	struct gpu_info *info = &entry->info;
	struct gpu_greeting greeting;

	entry->err = ask_helper(entry, device, 1, &greeting);
	if (!*info->passed_over && choose_is_nearly_full(info))
		snprintf(info->passed_over, sizeof(info->passed_over),
			 "it is nearly full");
}

static void try_cuda(struct survey *survey, const struct gpu_info *info)
{
	struct survey_entry *entry = add_entry(survey, ACCEL_CUDA);

	entry->info = *info;
	entry->options.device = info->index;
	snprintf(entry->accel, sizeof(entry->accel), "cuda:%u", info->index);
	try_device(entry, (int)info->index);
}

static void try_all_cuda(struct survey *survey)
{
	struct survey_entry *entry = add_entry(survey, ACCEL_CUDA);
	struct gpu_greeting greeting;

	entry->err = ask_helper(entry, 0, 0, &greeting);
	if (entry->err)
		return;
	survey->count--;
	for (uint32_t i = 0; i < greeting.list.count; i++)
		try_cuda(survey, &greeting.list.devices[i]);
}

static void try_webgpu(struct survey *survey, enum survey_depth depth)
{
	struct survey_entry *entry = add_entry(survey, ACCEL_WEBGPU);
	struct gpu_greeting greeting;

	entry->err = ask_helper(entry, 0, 0, &greeting);
	if (entry->err)
		return;
	entry->info = greeting.list.devices[choose_best(&greeting.list)];
	entry->untested = entry->info.software && depth != SURVEY_THOROUGH;
	if (!entry->untested)
		try_device(entry, GPU_BEST);
}

void survey_run(const struct codec_options *wanted, enum survey_depth depth,
		struct survey *out)
{
	out->count = 0;
	if (wanted->accel == ACCEL_CUDA)
		try_cuda(out, &(struct gpu_info){ .index = wanted->device });
	if (wanted->accel == ACCEL_AUTO)
		try_all_cuda(out);
	if (wanted->accel == ACCEL_AUTO || wanted->accel == ACCEL_WEBGPU)
		try_webgpu(out, depth);
}
