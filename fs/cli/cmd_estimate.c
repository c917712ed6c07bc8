#include <stdio.h>
#include <stdlib.h>

#include "fs/cli/commands.h"
#include "fs/cli/estimate_print.h"
#include "fs/cli/progress.h"
#include "fs/estimate/estimate.h"

static int read_arguments(int argc, char **argv, struct policy *policy,
			  bool *json_out)
{
	static const struct option options[] = {
		{ "codec", required_argument, NULL, 'c' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	struct why why;
	int option;

	while ((option = cli_option(argc, argv, ":", options)) != -1) {
		if (option == 'j')
			*json_out = true;
		else if (option != 'c')
			return EXIT_USAGE;
		else if (policy_parse_setting(policy, POLICY_CODEC, optarg,
					      &why))
			return cli_usage(argv[0], "%s", why.text);
	}
	return cli_operands(argc, argv, 1);
}

static int run(int argc, char **argv)
{
	struct job_progress watched = { .stop = false };
	struct policy policy = { 0 };
	bool as_json = false;
	struct why why;
	json_t *result;

	if (read_arguments(argc, argv, &policy, &as_json))
		return EXIT_USAGE;

	struct progress *progress = progress_start(&watched);
	int err = estimate_run(argv[optind], &policy, &watched, &result, &why);

	progress_end(progress);
	if (err)
		return cli_fail("%s", why.text);
	if (job_number(result, "skipped"))
		log_escaped(LOG_WARNING, "left out %lld, such as %s",
			    job_number(result, "skipped"),
			    job_string(result, "first_skipped"));
	if (as_json)
		cli_print_json(result);
	else
		estimate_print(result);
	json_decref(result);
	return 0;
}

/* clang-format off */
const struct command command_estimate = {
	.name = "estimate",
	.arguments = "[--json] [--codec CODEC] DIR",
	.summary = "Show what a store of this directory would save.",
	.help =
	"It lists the whole tree, reads a bounded sample, and writes nothing.\n"
	"Filesystems mounted below DIR are left out.\n\n"
	"Options:\n"
	"  --codec CODEC  write with auto, lz4, zstd or zstd:LEVEL\n"
	"  --json         print JSON\n\n"
	"Example:\n"
	"  pleatfs estimate ~/data\n",
	.run = run,
};
/* clang-format on */
