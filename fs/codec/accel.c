/* The names of accelerators, as people type them. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "fs/codec/codec.h"

enum { DEVICE_INDEX_MAX = 255 };

static const char *const names[] = {
	[ACCEL_CPU] = "cpu",
	[ACCEL_CUDA] = "cuda",
	[ACCEL_WEBGPU] = "webgpu",
	[ACCEL_AUTO] = "auto",
};

const char *accel_name(enum accel_kind kind)
{
	return names[kind];
}

static int parse_cuda_index(const char *digits, struct codec_options *options,
			    struct why *why)
{
	char *end;
	unsigned long index = strtoul(digits, &end, 10);

	if (!isdigit((unsigned char)*digits) || *end ||
	    index > DEVICE_INDEX_MAX)
		return why_set(why, -EINVAL,
			       "'%s' is not a device number; 'pleatfs devices' "
			       "lists the N of cuda:N",
			       digits);
	options->accel = ACCEL_CUDA;
	options->device = index;
	return 0;
}

int codec_parse_accel(const char *text, struct codec_options *options,
		      struct why *why)
{
	static const char numbered[] = "cuda:";

	if (!strncasecmp(text, numbered, strlen(numbered)))
		return parse_cuda_index(text + strlen(numbered), options, why);
	for (size_t kind = 0; kind < ARRAY_COUNT(names); kind++) {
		if (!strcasecmp(text, names[kind])) {
			options->accel = kind;
			options->device = 0;
			return 0;
		}
	}
	return why_set(why, -EINVAL,
		       "unknown accelerator '%s'; use auto, cpu, cuda, cuda:N "
		       "or webgpu",
		       text);
}
