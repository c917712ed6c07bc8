/* What `import` and `export` share: their options and their report. */
#ifndef FS_CLI_TRANSFER_RUN_H
#define FS_CLI_TRANSFER_RUN_H

#include "fs/transfer/transfer.h"

#define TRANSFER_OPTIONS_HELP                                                  \
	"Options:\n"                                                           \
	"  --remove-source-files  remove each file once its copy is durable "  \
	"and has\n"                                                            \
	"                         been read back, so that little space is "    \
	"needed\n"                                                             \
	"  --accel DEVICE         auto (the default), cpu, cuda[:N] or "       \
	"webgpu\n"                                                             \
	"  --allow-network        write to a store on a network filesystem\n"  \
	"  --json                 print JSON\n"

/* Returns the exit status. */
int transfer_run_command(int argc, char **argv,
			 int (*transfer)(const struct transfer_request *request,
					 json_t **result_out, struct why *why));

/*
 * Prints the problems and the damage on stderr, and returns how many there are.
 */
size_t transfer_print_problems(const json_t *result);
void transfer_print_summary(const json_t *result, bool move);

#endif
