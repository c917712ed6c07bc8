/* fsck.pleatfs, the helper that fsck(8) runs, for example at boot. */
#include "fs/cli/commands.h"
#include "fs/cli/verify_run.h"

static int run(int argc, char **argv)
{
	static const struct option longs[] = {
		{ "allow-network", no_argument, NULL, 'N' },
		{ 0 },
	};
	bool preen = false, force = false, no = false, yes = false;
	bool allow_network = false;
	int option;

	while ((option = cli_option(argc, argv, ":apnyf", longs)) != -1) {
		if (option == '?')
			return FSCK_USAGE;
		preen |= option == 'a' || option == 'p';
		force |= option == 'f';
		no |= option == 'n';
		yes |= option == 'y';
		allow_network |= option == 'N';
	}
	if (no && (preen || yes)) {
		cli_usage(argv[0], "-n excludes -a, -p and -y");
		return FSCK_USAGE;
	}
	if (cli_operands(argc, argv, 1))
		return FSCK_USAGE;

	struct verify_request request = {
		.options = { .codec.accel = ACCEL_AUTO,
			     .repair = preen ? REPAIR_LOSSLESS : REPAIR_NOTHING,
			     .leaves_record = !preen && !yes,
			     .skip_pages = preen && !force,
			     .allow_network = allow_network },
	};
	if (yes)
		request.options.repair = REPAIR_ALL;
	return verify_run(argv[optind], &request);
}

/* clang-format off */
const struct command command_fsck = {
	.name = "fsck",
	.arguments = "[-a | -p | -n | -y] [-f] [--allow-network] STORE",
	.summary = "Check a store for fsck(8), as 'pleatfs verify' does.",
	.help =
	"Options:\n"
	"  -n      check everything and change nothing (the default)\n"
	"  -y      check everything and repair\n"
	"  -a, -p  check the metadata alone, and repair only if that loses nothing\n"
	"  -f      with -a or -p, check the pages too\n"
	"  --allow-network\n"
	"          repair a store on a network filesystem\n\n"
	"Example:\n"
	"  fsck.pleatfs -n /srv/store\n",
	.run = run,
	.failure_status = FSCK_FAILED,
};
/* clang-format on */
