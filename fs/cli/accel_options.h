#ifndef FS_CLI_ACCEL_OPTIONS_H
#define FS_CLI_ACCEL_OPTIONS_H

#include "fs/codec/codec.h"

/* Parses `[--json] [--accel DEVICE]`. 0, or cli_usage()'s status. */
int accel_options(int argc, char **argv, struct codec_options *out,
		  bool *json_out);

#endif
