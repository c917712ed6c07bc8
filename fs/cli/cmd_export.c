#include "fs/cli/commands.h"
#include "fs/cli/transfer_run.h"

static int run(int argc, char **argv)
{
	return transfer_run_command(argc, argv, transfer_export);
}

/* clang-format off */
const struct command command_export = {
	.name = "export",
	.arguments = "[OPTIONS] STORE DEST",
	.summary = "Copy a store's files out to a directory, with no mount.",
	.help =
	"STORE may be a path inside a store or a mount, for that directory alone.\n"
	"DEST is made if it is missing. Whatever is damaged or cannot be kept is listed,\n"
	"and the status is then 1. After an interruption, run it again to finish.\n\n" TRANSFER_OPTIONS_HELP
	"  --force                move the files even if they seem not to fit\n"
	"\nExample:\n"
	"  pleatfs export ~/data.pleatfs ~/data\n",
	.run = run,
};
/* clang-format on */
