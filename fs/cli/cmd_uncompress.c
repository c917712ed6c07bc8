#include "fs/cli/commands.h"
#include "fs/cli/inplace_run.h"
#include "fs/cli/progress.h"

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "force", no_argument, NULL, 'f' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	struct job_progress watched = { .stop = false };
	struct inplace_request request = { .progress = &watched };
	bool as_json = false;
	json_t *result = NULL;
	struct folder folder;
	struct why why;
	int option;

	while ((option = cli_option(argc, argv, ":", options)) != -1) {
		if (option == '?')
			return EXIT_USAGE;
		request.force |= option == 'f';
		as_json |= option == 'j';
	}
	if (cli_operands(argc, argv, 1))
		return EXIT_USAGE;
	request.dir = argv[optind];

	struct progress *progress = progress_start(&watched);
	int err = inplace_uncompress(&request, &folder, &result, &why);

	progress_end(progress);
	if (!err && !as_json)
		printf(json_is_true(json_object_get(result, "was_compressed"))
			       ? "%s is an ordinary folder again.\n"
			       : "%s is not compressed; there is nothing to "
				 "do.\n",
		       job_string(result, "dir"));
	return inplace_report(result, as_json, err, &why);
}

/* clang-format off */
const struct command command_uncompress = {
	.name = "uncompress",
	.arguments = "[--force] [--json] DIR",
	.summary = "Make a compressed folder an ordinary one again.",
	.help =
	"It checks that the files will fit, moves them out of the store, and removes\n"
	"the store and whatever mounted it at login or boot. After an interruption,\n"
	"run it again to finish, or run 'pleatfs compress' to go back.\n\n"
	"Options:\n"
	"  --force  go on even if the files seem not to fit\n"
	"  --json   print JSON\n\n"
	"Example:\n"
	"  pleatfs uncompress ~/data\n",
	.run = run,
};
/* clang-format on */
