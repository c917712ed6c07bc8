#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fs/backup/backup.h"
#include "fs/cli/commands.h"
#include "fs/cli/progress.h"

static bool is_set(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static bool has_several_stores(const json_t *backups)
{
	const json_t *first = NULL, *backup;
	size_t i;

	json_array_foreach (backups, i, backup) {
		const json_t *uuid = json_object_get(backup, "uuid");

		if (first && uuid && !json_equal(first, uuid))
			return true;
		first = first ? first : uuid;
	}
	return false;
}

/* The name comes last, so that the columns hold whatever its width. */
static void print_table(const json_t *backups)
{
	bool shows_store = has_several_stores(backups);
	const json_t *backup;
	size_t i;

	if (json_array_size(backups))
		printf("%-20s %9s %9s %9s  %s\n", "TIME", "FILES", "SIZE",
		       "ALONE", "NAME");
	json_array_foreach (backups, i, backup) {
		const char *time = job_string(backup, "time");

		if (time)
			printf("%-20s %9lld %9s %9s", time,
			       job_number(backup, "files"),
			       size_format(job_number(backup, "logical_bytes"))
				       .text,
			       size_format(job_number(backup, "unique_bytes"))
				       .text);
		else
			printf("%-20s %9s %9s %9s", "?", "?", "?", "?");
		printf("  %s", job_string(backup, "name"));
		if (time && shows_store)
			printf(" (of %s:%s)", job_string(backup, "host"),
			       job_string(backup, "store"));
		if (job_number(backup, "damaged_pages"))
			printf(" (lacks %lld pages that were damaged)",
			       job_number(backup, "damaged_pages"));
		putchar('\n');
	}
}

static void print_problems(const json_t *backup)
{
	const char *name = job_string(backup, "name");
	const json_t *item;
	size_t i;

	json_array_foreach (json_object_get(backup, "problems"), i, item)
		printf("problem: %s: %s %s %s\n", name,
		       job_string(item, "kind"), job_string(item, "object"),
		       job_string(item, "fault"));
	json_array_foreach (json_object_get(backup, "damaged"), i, item)
		printf("damaged: %s: %s: %lld bytes at offset %lld\n", name,
		       job_string(item, "path"), job_number(item, "length"),
		       job_number(item, "offset"));
}

static void print_report(const json_t *result, bool prunes)
{
	const json_t *backups = json_object_get(result, "backups"), *item;
	bool is_dry = is_set(result, "dry_run");
	size_t count = json_array_size(backups), i;

	json_array_foreach (json_object_get(result, "removed"), i, item)
		printf("%s: %s\n", is_dry ? "would remove" : "removed",
		       json_string_value(item));
	print_table(backups);
	json_array_foreach (backups, i, item)
		print_problems(item);
	printf("%zu backup%s, taking %s.", count, count == 1 ? "" : "s",
	       size_format(job_number(result, "stored_bytes")).text);
	if (prunes)
		printf(" %s %s.", is_dry ? "Would free" : "Freed",
		       size_format(job_number(result, "freed_bytes")).text);
	if (job_number(result, "unused_bytes"))
		printf(" Unfinished backups take %s more.",
		       size_format(job_number(result, "unused_bytes")).text);
	putchar('\n');
}

static int judge(const json_t *result, bool as_json)
{
	const json_t *backup;
	size_t harmed = 0, i;

	json_array_foreach (json_object_get(result, "backups"), i, backup)
		harmed += json_array_size(json_object_get(backup, "problems")) >
			  0;
	if (harmed)
		return cli_fail("%zu backup%s damaged; 'pleatfs backup --check'"
				" puts back what the store still has",
				harmed, harmed == 1 ? " is" : "s are");
	if (is_set(result, "checked") && !as_json)
		puts("All that they need is present and sound.");
	return 0;
}

static int parse(int argc, char **argv, struct backups_request *request,
		 struct keep_rule *rule, bool *json_out)
{
	static const struct option options[] = {
		{ "remove", required_argument, NULL, 'r' },
		{ "prune", required_argument, NULL, 'p' },
		{ "dry-run", no_argument, NULL, 'n' },
		{ "check", no_argument, NULL, 'c' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	struct why why;
	int option;

	while ((option = cli_option(argc, argv, ":", options)) != -1) {
		if (option == 'r')
			request->remove[request->remove_count++] = optarg;
		else if (option == 'n')
			request->dry_run = true;
		else if (option == 'c')
			request->check = true;
		else if (option == 'j')
			*json_out = true;
		else if (option != 'p')
			return EXIT_USAGE;
		else if (request->rule)
			return cli_usage(
				argv[0],
				"give --prune once, with the whole rule");
		else if (keep_rule_parse(optarg, rule, &why))
			return cli_usage(argv[0], "%s", why.text);
		else
			request->rule = rule;
	}
	if (request->dry_run && !request->rule && !request->remove_count)
		return cli_usage(argv[0],
				 "--dry-run needs --remove or --prune");
	return cli_operands(argc, argv, 1);
}

static int manage(const struct backups_request *request, bool as_json)
{
	struct job_progress watched = { .stop = false };
	struct progress *progress = progress_start(&watched);
	json_t *result = NULL;
	struct why why;
	int err = backups_manage(request, &watched, &result, &why);

	progress_end(progress);
	if (err)
		return cli_fail("%s", why.text);
	if (as_json)
		cli_print_json(result);
	else
		print_report(result, request->rule || request->remove_count);

	int status = judge(result, as_json);
	json_decref(result);
	return status;
}

static int run(int argc, char **argv)
{
	struct backups_request request = { .remove = calloc(argc,
							    sizeof(char *)) };
	struct keep_rule rule;
	bool as_json = false;

	if (!request.remove)
		return cli_fail("out of memory");

	int status = parse(argc, argv, &request, &rule, &as_json);
	request.dest = argv[argc - 1];
	if (!status)
		status = manage(&request, as_json);
	free(request.remove);
	return status;
}

/* clang-format off */
const struct command command_backups = {
	.name = "backups",
	.arguments = "[OPTIONS] DEST",
	.summary = "List, check, remove or prune the backups in DEST.",
	.help =
	"ALONE is the space that removing just that backup would free. A RULE such as\n"
	"'7 daily and 4 weekly' keeps the newest backup of each of so many periods, for\n"
	"each store. Its words are last, hourly, daily, weekly, monthly and yearly.\n"
	"The status is 1 if a backup is damaged.\n\n"
	"Options:\n"
	"  --check        read all that the backups need, and name what is damaged\n"
	"  --remove NAME  remove this backup; may be given several times\n"
	"  --prune RULE   remove the backups that RULE does not keep\n"
	"  --dry-run      say what would be removed, and change nothing\n"
	"  --json         print JSON\n\n"
	"Example:\n"
	"  pleatfs backups /mnt/usb/backups\n"
	"  pleatfs backups --prune '7 daily and 4 weekly' s3://bucket/data\n",
	.run = run,
};
/* clang-format on */
