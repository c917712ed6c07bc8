#include <stdio.h>
#include <stdlib.h>

#include "fs/backup/backup.h"
#include "fs/cli/commands.h"
#include "fs/cli/progress.h"
#include "fs/cli/transfer_run.h"

static void print_summary(const json_t *result, bool is_store)
{
	const json_t *backup = json_object_get(result, "backup");
	json_int_t files = job_number(backup, "files");

	printf("From backup %s of %s:%s, made at %s:\n",
	       job_string(backup, "name"), job_string(backup, "host"),
	       job_string(backup, "store"), job_string(backup, "time"));
	if (is_store)
		printf("%s is a store with %lld file%s, %s.\n",
		       job_string(result, "path"), files, files == 1 ? "" : "s",
		       size_format(job_number(backup, "logical_bytes")).text);
	else
		transfer_print_summary(result, false);
}

static int restore(const struct restore_request *request, bool as_json)
{
	struct job_progress watched = { .stop = false };
	struct progress *progress = progress_start(&watched);
	json_t *result = NULL;
	struct why why;
	int err = backup_restore(request, &watched, &result, &why);

	progress_end(progress);

	size_t problems = transfer_print_problems(result);
	bool needs_repair =
		json_is_true(json_object_get(result, "damaged_metadata"));
	if (result && as_json)
		cli_print_json(result);
	else if (result)
		print_summary(result, !request->path);
	json_decref(result);
	if (err)
		return cli_fail("%s", why.text);
	if (needs_repair || (problems && !request->path))
		return cli_fail(
			"the backup's %s damaged, so the store is too; run"
			" 'pleatfs verify --repair --from' on it",
			needs_repair ? "metadata is" : "packs are");
	return problems ? EXIT_FAILURE : 0;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "at", required_argument, NULL, 'a' },
		{ "path", required_argument, NULL, 'p' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	struct restore_request request = { 0 };
	bool as_json = false;
	int option;

	while ((option = cli_option(argc, argv, ":", options)) != -1) {
		if (option == 'a')
			request.name = optarg;
		else if (option == 'j')
			as_json = true;
		else if (option != 'p')
			return EXIT_USAGE;
		else if (request.path)
			return cli_usage(argv[0], "--path takes only one path");
		else
			request.path = optarg;
	}
	if (cli_operands(argc, argv, 2))
		return EXIT_USAGE;
	request.dest = argv[optind];
	request.to = argv[optind + 1];
	return restore(&request, as_json);
}

/* clang-format off */
const struct command command_restore = {
	.name = "restore",
	.arguments = "[OPTIONS] DEST STORE",
	.summary = "Make a store of a backup, or copy files out of one.",
	.help =
	"STORE is a missing or empty directory. With --path it is any plain directory,\n"
	"which gets that file, or all that is in that directory, as 'export' would write\n"
	"it. Whatever is damaged is listed, and the status is then 1. After an\n"
	"interruption, run it again to carry on.\n\n"
	"Options:\n"
	"  --at NAME    use this backup, and not the latest\n"
	"  --path PATH  write only this path, from the store's root, as plain files\n"
	"  --json       print JSON\n\n"
	"Example:\n"
	"  pleatfs restore s3://bucket/data ~/store\n"
	"  pleatfs restore --at monday --path notes/todo.txt /mnt/usb/backups .\n",
	.run = run,
};
/* clang-format on */
