#include "fs/cli/commands.h"
#include "fs/cli/verify_run.h"

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "repair", no_argument, NULL, 'r' },
		{ "from", required_argument, NULL, 'f' },
		{ "dry-run", no_argument, NULL, 'n' },
		{ "json", no_argument, NULL, 'j' },
		{ "accel", required_argument, NULL, 'a' },
		/*
		 * "--a" was short for --accel before --allow-network made it
		 * ambiguous. Scripts may still use it.
		 */
		{ "a", required_argument, NULL, 'a' },
		{ "allow-network", no_argument, NULL, 'N' },
		{ 0 },
	};
	struct verify_request request = { .options.codec.accel = ACCEL_AUTO };
	struct why why;
	int option;

	while ((option = cli_option(argc, argv, ":", options)) != -1) {
		if (option == 'r')
			request.options.repair = REPAIR_ALL;
		else if (option == 'n')
			request.options.dry_run = true;
		else if (option == 'f')
			request.from = optarg;
		else if (option == 'N')
			request.options.allow_network = true;
		else if (option == 'j')
			request.json = true;
		else if (option == 'a')
			request.accel = optarg;
		else
			return FSCK_USAGE;
	}
	if (request.from && (request.options.dry_run ||
			     request.options.repair == REPAIR_NOTHING)) {
		cli_usage(argv[0], "--from needs --repair, and has no dry run");
		return FSCK_USAGE;
	}
	if (request.options.dry_run)
		request.options.repair = REPAIR_ALL;
	if (request.accel &&
	    codec_parse_accel(request.accel, &request.options.codec, &why)) {
		cli_usage(argv[0], "%s", why.text);
		return FSCK_USAGE;
	}
	if (cli_operands(argc, argv, 1))
		return FSCK_USAGE;
	return verify_run(argv[optind], &request);
}

/* clang-format off */
const struct command command_verify = {
	.name = "verify",
	.arguments = "[OPTIONS] TARGET",
	.summary = "Check every structure and every page of a store.",
	.help =
	"TARGET is a store, or any path inside its mount; the whole store is checked.\n"
	"Exits 0 if clean, 1 if repaired, 4 if damage is left, 8 if it could not run\n"
	"and 16 on bad usage.\n\n"
	"Options:\n"
	"  --repair         rebuild damaged metadata; most repairs need it unmounted\n"
	"  --from DEST      first put back damaged pages from the backups in DEST\n"
	"  --dry-run        say what a repair would change and give up; change nothing\n"
	"  --allow-network  repair a store on a network filesystem\n"
	"  --json           print JSON\n"
	"  --accel DEVICE   decode on auto, cpu, cuda[:N] or webgpu\n\n"
	"Example:\n"
	"  pleatfs verify ~/data\n"
	"  pleatfs verify --repair ~/store\n",
	.run = run,
	.failure_status = FSCK_FAILED,
};
/* clang-format on */
