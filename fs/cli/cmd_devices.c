#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/thread.h"
#include "fs/cli/accel_options.h"
#include "fs/cli/commands.h"
#include "fs/codec/survey.h"
#include "fs/job/job.h"

/*
 * Text from a driver may hold any bytes, so it is escaped. Empty text becomes
 * null.
 */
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

	return json_pack(
		"{ss so so so so so sb so so}", "accel", entry->accel, "name",
		text_or_null(info->name), "driver", text_or_null(info->driver),
		"works",
		entry->untested ? json_null() : json_boolean(!entry->err),
		"error", text_or_null(entry->err ? entry->why.text : ""),
		"passed_over", text_or_null(info->passed_over), "software",
		info->software != 0, "memory_bytes",
		size_or_null(info->memory_bytes), "free_bytes",
		size_or_null(info->free_bytes));
}

static json_t *describe_all(const struct codec_options *wanted)
{
	struct survey_entry cpu = { .accel = "cpu" };
	unsigned cores = thread_cpu_count();
	json_t *devices = json_array();
	struct survey survey;

	snprintf(cpu.info.name, sizeof(cpu.info.name), "%u core%s", cores,
		 cores == 1 ? "" : "s");
	json_array_append_new(devices, describe(&cpu));
	survey_run(wanted,
		   wanted->accel == ACCEL_AUTO ? SURVEY_SKIP_SOFTWARE_ADAPTER
					       : SURVEY_THOROUGH,
		   &survey);
	for (size_t i = 0; i < survey.count; i++)
		json_array_append_new(devices, describe(&survey.entries[i]));
	return devices;
}

static void print_device(const json_t *device)
{
	json_int_t memory = job_number(device, "memory_bytes");
	const char *error = job_string(device, "error");
	bool untested = json_is_null(json_object_get(device, "works"));
	const char *verdict = untested ? "untested" : "works";

	printf("%-8s %-9s %s", job_string(device, "accel"),
	       error ? "unusable" : verdict,
	       job_string(device, "name") ?: error);
	if (memory)
		printf(", %s", size_format(memory).text);
	if (job_string(device, "driver"))
		printf(", %s", job_string(device, "driver"));
	if (json_is_true(json_object_get(device, "software")))
		printf(" (software, not a GPU)");
	if (error && job_string(device, "name"))
		printf("\n%19s%s", "", error);
	else if (job_string(device, "passed_over"))
		printf("\n%19saccel=auto passes over it: %s", "",
		       job_string(device, "passed_over"));
	if (untested)
		printf("\n%19s'pleatfs devices --accel webgpu' tests it", "");
	putchar('\n');
}

static int run(int argc, char **argv)
{
	struct codec_options wanted;
	bool as_json;

	if (accel_options(argc, argv, &wanted, &as_json) ||
	    cli_operands(argc, argv, 0))
		return EXIT_USAGE;

	json_t *devices = describe_all(&wanted);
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

/* clang-format off */
const struct command command_devices = {
	.name = "devices",
	.arguments = "[--json] [--accel DEVICE]",
	.summary = "Show which encoders work on this machine, or why not.",
	.help =
	"A GPU works if it runs the kernels and gives the known answers.\n"
	"The first column is what accel= and --accel take.\n\n"
	"Options:\n"
	"  --json          print JSON\n"
	"  --accel DEVICE  test only cuda[:N] or webgpu\n\n"
	"Example:\n"
	"  pleatfs devices\n",
	.run = run,
};
/* clang-format on */
