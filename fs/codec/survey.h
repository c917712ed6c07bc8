/* Which GPUs work on this machine, or why not. Each is tried in a helper. */
#ifndef FS_CODEC_SURVEY_H
#define FS_CODEC_SURVEY_H

#include "fs/codec/codec.h"
#include "gpu/info.h"

/*
 * One device. If an API lists none, it has one entry with an empty info.name.
 */
struct survey_entry {
	char accel[16];		      /* "cuda:0" */
	struct codec_options options; /* the same, parsed */
	enum gpu_api api;
	struct gpu_info info;
	bool untested;
	int err; /* 0 if it passed the self-test, or is untested */
	struct why why;
};

/* A software adapter can take a minute to compile the kernels. */
enum survey_depth { SURVEY_SKIP_SOFTWARE_ADAPTER, SURVEY_THOROUGH };

struct survey {
	size_t count;
	struct survey_entry entries[GPU_LIST_MAX + 1];
};

/*
 * Tries the devices that `wanted` names: with ACCEL_AUTO each NVIDIA GPU and
 * the adapter that accel=webgpu would take.
 */
void survey_run(const struct codec_options *wanted, enum survey_depth depth,
		struct survey *out);

#endif
