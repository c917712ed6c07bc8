/* Every command, in the order of `pleatfs --help`. Each has its own file. */
#ifndef FS_CLI_COMMANDS_H
#define FS_CLI_COMMANDS_H

#include "fs/cli/cli.h"

/* clang-format off */
#define COMMANDS(X) \
	/* end of the list */
/* clang-format on */

#define COMMAND_DECLARE(name) extern const struct command command_##name;
COMMANDS(COMMAND_DECLARE)

#endif
