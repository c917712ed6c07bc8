#include <stdio.h>

#include "fs/backup/backup.h"
#include "fs/cli/commands.h"
#include "fs/cli/progress.h"
#include "fs/cli/remote.h"
#include "fs/cli/target.h"
#include "fs/cli/transfer_run.h"

static int hold(int fd, const json_t *request, struct job_progress *progress,
		struct why *why)
{
	return remote_run_until(fd, job_backup.name, request, BACKUP_HOLDING,
				progress, why);
}

static int save(const struct target *target, struct backup_request request,
		json_t **result_out, struct why *why)
{
	struct channel_hello hello = { .ino = ROOT_INO };

	if (target->fd >= 0 &&
	    (remote_hello(target->fd, &hello) || hello.ino != ROOT_INO))
		return why_set(why, -EINVAL,
			       "a backup is of a whole store; name the store or"
			       " its mountpoint");

	const struct backup_mount mount = { hold, target->fd,
					    hello.store_device,
					    hello.store_ino };
	struct job_progress watched = { .stop = false };
	struct progress *progress = progress_start(&watched);

	request.store = target->path;
	request.mount = target->fd >= 0 ? &mount : NULL;

	int err = backup_save(&request, &watched, result_out, why);
	progress_end(progress);
	return err;
}

static void print_summary(const json_t *result)
{
	json_int_t files = job_number(result, "files");

	printf("Backup %s in %s holds %lld file%s, %s.\n",
	       job_string(result, "name"), job_string(result, "dest"), files,
	       files == 1 ? "" : "s",
	       size_format(job_number(result, "logical_bytes")).text);
	printf("Sent %s and linked %s; %s was there already.\n",
	       size_format(job_number(result, "sent_bytes")).text,
	       size_format(job_number(result, "linked_bytes")).text,
	       size_format(job_number(result, "reused_bytes")).text);
	if (json_is_true(json_object_get(result, "same_filesystem")))
		puts("It is on the store's own filesystem, so it does not guard"
		     " against a failing disk.");
}

static int report(const json_t *result, bool as_json)
{
	json_int_t pages = job_number(result, "damaged_pages");

	if (as_json)
		cli_print_json(result);
	else
		print_summary(result);
	transfer_print_problems(result);
	if (!pages)
		return 0;
	return cli_fail("the store has %lld damaged page%s, which this backup"
			" lacks; run 'pleatfs verify --repair --from' on it",
			pages, pages == 1 ? "" : "s");
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "name", required_argument, NULL, 'n' },
		{ "check", no_argument, NULL, 'c' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	struct backup_request request = { 0 };
	bool as_json = false;
	struct why why;
	int option;

	while ((option = cli_option(argc, argv, ":", options)) != -1) {
		if (option == 'n')
			request.name = optarg;
		else if (option == 'c')
			request.reads_back = true;
		else if (option == 'j')
			as_json = true;
		else
			return EXIT_USAGE;
	}
	if (cli_operands(argc, argv, 2))
		return EXIT_USAGE;
	if (request.name && backup_check_name(request.name, &why))
		return cli_usage(argv[0], "%s", why.text);
	request.dest = argv[optind + 1];
	if (!*request.dest)
		return cli_fail("DEST is empty; name a directory or"
				" s3://BUCKET/PREFIX, which a timer takes from"
				" Environment=DEST= in its service");

	struct target target;
	json_t *result = NULL;
	if (target_open_whole(argv[optind], &target, &why))
		return cli_fail("%s", why.text);

	int err = save(&target, request, &result, &why);
	target_close(&target);

	int status = err ? cli_fail("%s", why.text) : report(result, as_json);
	json_decref(result);
	return status;
}

/* clang-format off */
const struct command command_backup = {
	.name = "backup",
	.arguments = "[OPTIONS] TARGET DEST",
	.summary = "Save this moment of a store to a directory or to S3.",
	.help =
	"TARGET is a store or its mountpoint, which stays in use meanwhile. DEST is a\n"
	"directory or s3://BUCKET/PREFIX, and gets only what it lacks. Backups are not\n"
	"encrypted. After an interruption, run it again to carry on.\n\n"
	"Options:\n"
	"  --name NAME  call it this, and not by the time\n"
	"  --check      read back what DEST has already, and replace what is damaged\n"
	"  --json       print JSON\n\n"
	"Example:\n"
	"  pleatfs backup ~/data /mnt/usb/backups\n"
	"  pleatfs backup --name monday ~/data s3://bucket/data\n",
	.run = run,
};
/* clang-format on */
