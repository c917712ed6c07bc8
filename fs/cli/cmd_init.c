#include <stdlib.h>

#include "fs/cli/commands.h"
#include "fs/volume/volume.h"

static int run(int argc, char **argv)
{
	static const struct option longs[] = {
		{ "compatible", no_argument, NULL, 'c' },
		{ 0 },
	};
	uint64_t features = encoding_features();
	struct why why;
	int option;

	while ((option = cli_option(argc, argv, ":", longs)) != -1) {
		if (option == '?')
			return EXIT_USAGE;
		features = 0;
	}
	if (cli_operands(argc, argv, 1))
		return EXIT_USAGE;
	if (volume_create(argv[optind], features, &why))
		return cli_fail("%s", why.text);
	return EXIT_SUCCESS;
}

/* clang-format off */
const struct command command_init = {
	.name = "init",
	.arguments = "[--compatible] STORE",
	.summary = "Make a store in a missing or empty directory.",
	.help =
	"Options:\n"
	"  --compatible  leave out the features that older versions refuse;\n"
	"                'pleatfs upgrade' adds them later\n\n"
	"Example:\n"
	"  pleatfs init ~/store\n",
	.run = run,
};
/* clang-format on */
