#include <stdlib.h>
#include <string.h>

#include "fs/cli/commands.h"
#include "fs/cli/status_gather.h"
#include "fs/cli/status_print.h"
#include "fs/status/status.h"

struct arguments {
	const char *target; /* NULL for all */
	bool as_json, clears;
};

static int read_arguments(int argc, char **argv, struct arguments *out)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "clear", no_argument, NULL, 'c' },
		{ 0 },
	};

	*out = (struct arguments){ 0 };
	for (int option;
	     (option = cli_option(argc, argv, ":", options)) != -1;) {
		if (option == '?')
			return EXIT_USAGE;
		out->as_json |= option == 'j';
		out->clears |= option == 'c';
	}
	out->target = argv[optind];
	if (out->clears && !out->target)
		return cli_usage(argv[0], "--clear needs a TARGET");
	return out->target ? cli_operands(argc, argv, 1) : 0;
}

/* A bind mount shows the same store in the same state once more. */
static bool is_repeat(const json_t *reports, const json_t *report)
{
	const json_t *other;
	size_t i;

	json_array_foreach (reports, i, other)
		if (json_equal(json_object_get(other, "store"),
			       json_object_get(report, "store")) &&
		    json_equal(json_object_get(other, "state"),
			       json_object_get(report, "state")))
			return true;
	return false;
}

static int add_report(json_t *reports, const struct status_subject *subject,
		      json_t *told)
{
	json_t *report =
		told ? json_incref(told) : status_first_report(subject);
	int err = report ? status_judge(report, subject->store,
					subject->mountpoint)
			 : -ENOMEM;

	if (!err && !is_repeat(reports, report) &&
	    json_array_append(reports, report))
		err = -ENOMEM;
	json_decref(report);
	return err;
}

/*
 * Asks about all the stores at once, so that each one that hangs adds no wait.
 */
static int gather(const json_t *packed, bool clears, json_t *reports)
{
	size_t count = json_array_size(packed), started = 0;
	struct status_subject *subjects = calloc(count + 1, sizeof(*subjects));
	struct probe *probes = calloc(count + 1, sizeof(*probes));
	int err = subjects && probes ? 0 : -ENOMEM;

	for (; !err && started < count; started++) {
		struct status_subject *subject = &subjects[started];

		probes[started].fd = -1;
		err = status_subject_unpack(json_array_get(packed, started),
					    subject);
		subject->wants_clearing = clears;
		if (!err)
			err = probe_start(&probes[started], status_gather,
					  subject);
	}
	probe_await(probes, started);
	for (size_t i = 0; i < started; i++) {
		if (!err)
			err = add_report(reports, &subjects[i], probes[i].told);
		json_decref(probes[i].told);
		status_subject_release(&subjects[i]);
	}
	free(subjects);
	free(probes);
	return err;
}

static int show(json_t *reports, bool is_complete, bool as_json)
{
	bool is_ok = is_complete;
	const json_t *report;
	size_t i;

	json_array_foreach (reports, i, report) {
		is_ok &= json_is_true(json_object_get(report, "ok"));
		if (as_json)
			continue;
		fputs(i ? "\n" : "", stdout);
		status_print(report);
	}
	if (as_json) {
		json_t *all =
			json_pack("{sb sO}", "ok", is_ok, "stores", reports);

		cli_print_json(all);
		json_decref(all);
	} else if (is_complete && !json_array_size(reports)) {
		puts("You have no pleatfs mounts and no compressed folders.");
	}
	return is_ok ? 0 : EXIT_FAILURE;
}

static int report_on(const struct probe *found,
		     const struct arguments *arguments)
{
	const json_t *subjects = json_object_get(found->told, "subjects");
	char *failure =
		job_unpack_bytes(json_object_get(found->told, "failure"));

	if (failure) {
		cli_fail("%s", failure);
		free(failure);
		return EXIT_FAILURE;
	}
	if (!subjects)
		return cli_fail("the filesystem that holds %s does not answer",
				arguments->target ?: "the mount table");
	if (!found->has_finished && !arguments->target)
		cli_fail("some stores may be missing, since a filesystem does"
			 " not answer");

	json_t *reports = json_array();
	int err = gather(subjects, arguments->clears && found->has_finished,
			 reports);
	int status =
		err ? cli_fail("cannot ask about the stores: %s",
			       strerror(-err))
		    : show(reports, found->has_finished, arguments->as_json);
	json_decref(reports);
	return status;
}

static int run(int argc, char **argv)
{
	struct arguments arguments;
	struct probe found;

	if (read_arguments(argc, argv, &arguments))
		return EXIT_USAGE;

	int err = probe_start(
		&found, arguments.target ? status_find_target : status_find_all,
		arguments.target);
	probe_await(&found, 1);

	int status =
		err ? cli_fail("cannot start a process: %s", strerror(-err))
		    : report_on(&found, &arguments);
	json_decref(found.told);
	return status;
}

/* clang-format off */
const struct command command_status = {
	.name = "status",
	.arguments = "[--json] [--clear] [TARGET]",
	.summary = "Show whether all is well, and what to do if it is not.",
	.help =
	"TARGET is a store, a compressed folder, or a path inside a mount. Without it,\n"
	"all your mounts and compressed folders are shown. Errors are kept until a\n"
	"verify finds the store clean. Exits 0 only if all is well.\n\n"
	"Options:\n"
	"  --json   print JSON\n"
	"  --clear  first forget the errors of TARGET; this repairs nothing\n\n"
	"Example:\n"
	"  pleatfs status\n"
	"  pleatfs status --clear ~/data\n",
	.run = run,
};
/* clang-format on */
