#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/thread.h"
#include "fs/cli/commands.h"
#include "fs/codec/survey.h"

/* A driver's words are bytes like any others. Null for none. */
static json_t *text_or_null(const char *bytes)
{
	char text[TEXT_ESCAPED_BYTES(sizeof(struct why))];

	return *bytes ? json_string(text_escape(text, sizeof(text), bytes))
		      : json_null();
}

static json_t *size_or_null(uint64_t bytes)
{
	return bytes ? json_integer((json_int_t)bytes) : json_null();
}

static json_t *describe(const struct survey_entry *entry)
{
	const struct gpu_info *info = &entry->info;

	return json_pack("{ss so so sb so so sb so so}", "accel", entry->accel,
			 "name", text_or_null(info->name), "driver",
			 text_or_null(info->driver), "works", !entry->err,
			 "error",
			 text_or_null(entry->err ? entry->why.text : ""),
			 "passed_over", text_or_null(info->passed_over),
			 "software", info->software != 0, "memory_bytes",
			 size_or_null(info->memory_bytes), "free_bytes",
			 size_or_null(info->free_bytes));
}

static json_t *describe_all(void)
{
	static const struct codec_options any = { .accel = ACCEL_AUTO };
	struct survey_entry cpu = { .accel = "cpu" };
	unsigned cores = thread_cpu_count();
	json_t *devices = json_array();
	struct survey survey;

	snprintf(cpu.info.name, sizeof(cpu.info.name), "%u core%s", cores,
		 cores == 1 ? "" : "s");
	json_array_append_new(devices, describe(&cpu));
	survey_run(&any, &survey);
	for (size_t i = 0; i < survey.count; i++)
		json_array_append_new(devices, describe(&survey.entries[i]));
	return devices;
}

static const char *text_of(const json_t *device, const char *key)
{
	return json_string_value(json_object_get(device, key));
}

static void print_device(const json_t *device)
{
	json_int_t memory =
		json_integer_value(json_object_get(device, "memory_bytes"));
	const char *error = text_of(device, "error");

	printf("%-8s %-9s %s", text_of(device, "accel"),
	       error ? "unusable" : "works", text_of(device, "name") ?: error);
	if (memory)
		printf(", %s", cli_size(memory).text);
	if (text_of(device, "driver"))
		printf(", %s", text_of(device, "driver"));
	if (json_is_true(json_object_get(device, "software")))
		printf(" (software, not a GPU)");
	if (error && text_of(device, "name"))
		printf("\n%19s%s", "", error);
	else if (text_of(device, "passed_over"))
		printf("\n%19saccel=auto passes over it: %s", "",
		       text_of(device, "passed_over"));
	putchar('\n');
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' }, { 0 }
	};
	bool as_json = false;

	for (int option;
	     (option = cli_option(argc, argv, ":", options)) != -1;) {
		if (option != 'j')
			return EXIT_USAGE;
		as_json = true;
	}
	if (cli_operands(argc, argv, 0))
		return EXIT_USAGE;

	json_t *devices = describe_all();
	json_t *report = json_pack("{so}", "devices", devices);
	if (!report)
		return cli_fail("out of memory");
	if (as_json)
		cli_print_json(report);
	else
		for (size_t i = 0; i < json_array_size(devices); i++)
			print_device(json_array_get(devices, i));
	json_decref(report);
	return 0;
}

const struct command command_devices = {
	.name = "devices",
	.arguments = "[--json]",
	.summary = "Show which encoders work on this machine, or why not.",
	.help = "A GPU works if it runs the kernels and gives the known "
		"answers.\n"
		"The first column is what accel= and --accel take.\n\n"
		"Options:\n"
		"  --json  print JSON\n\n"
		"Example:\n"
		"  pleatfs devices\n",
	.run = run,
};
