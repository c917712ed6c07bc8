#include "fs/cli/transfer_run.h"

#include <stdio.h>
#include <stdlib.h>

#include "fs/cli/cli.h"
#include "fs/cli/progress.h"

static int parse(int argc, char **argv, bool is_import,
		 struct transfer_request *request, bool *json_out)
{
	const struct option options[] = {
		is_import ? (struct option){ "codec", required_argument, NULL,
					     'c' }
			  : (struct option){ "force", no_argument, NULL, 'f' },
		{ "remove-source-files", no_argument, NULL, 'r' },
		{ "accel", required_argument, NULL, 'a' },
		/*
		 * "--a" was short for --accel before --allow-network made it
		 * ambiguous. Scripts may still use it.
		 */
		{ "a", required_argument, NULL, 'a' },
		{ "allow-network", no_argument, NULL, 'n' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	struct why why;
	int option;

	while ((option = cli_option(argc, argv, ":", options)) != -1) {
		int err = 0;

		if (option == 'r')
			request->move = true;
		else if (option == 'f')
			request->force = true;
		else if (option == 'n')
			request->allow_network = true;
		else if (option == 'j')
			*json_out = true;
		else if (option == 'a')
			err = codec_parse_accel(optarg, &request->codec, &why);
		else if (option == 'c')
			err = policy_parse_setting(&request->policy,
						   POLICY_CODEC, optarg, &why);
		else
			return EXIT_USAGE;
		if (err)
			return cli_usage(argv[0], "%s", why.text);
	}
	if (cli_operands(argc, argv, 2))
		return EXIT_USAGE;
	request->from = argv[optind];
	request->to = argv[optind + 1];
	return 0;
}

size_t transfer_print_problems(const json_t *result)
{
	const json_t *problems = json_object_get(result, "problems");
	const json_t *damaged = json_object_get(result, "damaged");
	const json_t *entry;
	size_t index;

	json_array_foreach (problems, index, entry)
		log_escaped(LOG_ERR, "%s: %s", job_string(entry, "path"),
			    job_string(entry, "reason"));
	json_array_foreach (damaged, index, entry)
		log_escaped(
			LOG_ERR,
			"%s: damaged: %lld bytes at offset %lld cannot be read",
			job_string(entry, "path"), job_number(entry, "length"),
			job_number(entry, "offset"));
	return json_array_size(problems) + json_array_size(damaged);
}

void transfer_print_summary(const json_t *result, bool move)
{
	json_int_t copied = job_number(result, "copied_files");

	printf("Copied %lld file%s, %s.", copied, copied == 1 ? "" : "s",
	       size_format(job_number(result, "copied_bytes")).text);
	if (job_number(result, "unchanged_files"))
		printf(" Found %lld there already.",
		       job_number(result, "unchanged_files"));
	if (move)
		printf(" Removed %lld from the source.",
		       job_number(result, "removed_files"));
	putchar('\n');
}

int transfer_run_command(int argc, char **argv,
			 int (*transfer)(const struct transfer_request *request,
					 json_t **result_out, struct why *why))
{
	struct job_progress watched = { .stop = false };
	struct transfer_request request = { .codec.accel = ACCEL_AUTO,
					    .progress = &watched };
	bool as_json = false;
	json_t *result = NULL;
	struct why why;

	if (parse(argc, argv, transfer == transfer_import, &request, &as_json))
		return EXIT_USAGE;

	struct progress *progress = progress_start(&watched);
	int err = transfer(&request, &result, &why);

	progress_end(progress);

	size_t problems = transfer_print_problems(result);
	if (result && as_json)
		cli_print_json(result);
	else if (result)
		transfer_print_summary(result, request.move);
	json_decref(result);
	if (err)
		return cli_fail("%s", why.text);
	return problems ? EXIT_FAILURE : 0;
}
