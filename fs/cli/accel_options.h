#ifndef FS_CLI_ACCEL_OPTIONS_H
#define FS_CLI_ACCEL_OPTIONS_H

#include "fs/codec/codec.h"

/* Parses `[--json] [--accel DEVICE]`. Returns 0, or EXIT_USAGE. */
int accel_options(int argc, char **argv, struct codec_options *out,
		  bool *json_out);

#endif
