#include <stdlib.h>

#include "fs/cli/commands.h"
#include "fs/volume/volume.h"

static int run(int argc, char **argv)
{
	static const struct option none[] = { { 0 } };
	struct why why;

	if (cli_option(argc, argv, ":", none) != -1 ||
	    cli_operands(argc, argv, 1))
		return EXIT_USAGE;
	if (volume_create(argv[optind], &why))
		return cli_fail("%s", why.text);
	return EXIT_SUCCESS;
}

const struct command command_init = {
	.name = "init",
	.arguments = "STORE",
	.summary = "Make a store in a missing or empty directory.",
	.help = "Example:\n"
		"  pleatfs init ~/store\n",
	.run = run,
};
