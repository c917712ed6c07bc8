#include "fs/cli/commands.h"
#include "fs/cli/transfer_run.h"

static int run(int argc, char **argv)
{
	return transfer_run_command(argc, argv, transfer_import);
}

/* clang-format off */
const struct command command_import = {
	.name = "import",
	.arguments = "[OPTIONS] SOURCE STORE",
	.summary = "Copy a directory's contents into a store, with no mount.",
	.help =
	"STORE is made if it is missing or empty. A path inside a store or a mount\n"
	"means that directory of the store. Whatever cannot be kept is listed,\n"
	"and the status is then 1. After an interruption, run it again to finish.\n\n" TRANSFER_OPTIONS_HELP
	"  --codec CODEC          write with auto, lz4, zstd or zstd:LEVEL\n"
	"\nExample:\n"
	"  pleatfs import ~/data ~/data.pleatfs\n",
	.run = run,
};
/* clang-format on */
