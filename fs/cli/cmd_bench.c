#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/thread.h"
#include "fs/bench/bench.h"
#include "fs/cli/accel_options.h"
#include "fs/cli/commands.h"
#include "gpu/protocol.h"

/*
 * A software adapter is a thousand times slower than a GPU, so it gets only a
 * few pages.
 */
enum { SOFTWARE_PAGES = 16 };

/* The default levels of codec=zstd and of optimize. */
static const struct {
	const char *name;
	int level;
} levels[] = { { "zstd:3", 3 }, { "zstd:9", 9 } };

struct report {
	const char *path;
	json_t *rows; /* NULL for a table */
	int status;
};

struct row {
	const struct survey_entry *device;
	const char *codec;
	unsigned threads; /* 0 for the kernels alone */
	bool cpu_decodes; /* as it does for solid runs, whatever the device */
	struct bench_result result;
	struct why why;
};

static json_t *row_to_json(const struct row *row)
{
	const struct bench_result *result = &row->result;
	const struct gpu_info *info = &row->device->info;
	char name[TEXT_ESCAPED_BYTES(sizeof(info->name))];

	return json_pack(
		"{ss ss? sb ss ss si sI so sf sf ss}", "accel",
		row->device->accel, "name",
		*info->name ? text_escape(name, sizeof(name), info->name)
			    : NULL,
		"software", info->software != 0, "codec", row->codec, "scope",
		row->threads ? "host" : "kernel", "threads", row->threads,
		"pages", (json_int_t)result->pages, "ratio",
		result->ratio ? json_real(result->ratio) : json_null(),
		"encode_gb_per_s", result->encode_gb_per_s, "decode_gb_per_s",
		result->decode_gb_per_s, "decoded_by",
		row->cpu_decodes ? "cpu" : row->device->accel);
}

static void print_row(const struct row *row)
{
	const struct bench_result *result = &row->result;
	char scope[32] = "kernel alone", ratio[16] = "-";

	if (row->device->options.accel == ACCEL_CPU)
		snprintf(scope, sizeof(scope), "%u core%s", row->threads,
			 row->threads == 1 ? "" : "s");
	else if (row->threads)
		snprintf(scope, sizeof(scope), "host to host");
	if (result->ratio)
		snprintf(ratio, sizeof(ratio), "%.3f", result->ratio);
	printf("%-7s %-8s %-12s %9s %7s %9.3g %9.3g%s%s\n", row->device->accel,
	       row->codec, scope, size_format(result->pages * PAGE_BYTES).text,
	       ratio, result->encode_gb_per_s, result->decode_gb_per_s,
	       row->cpu_decodes && row->device->options.accel != ACCEL_CPU
		       ? "  the CPU decodes"
		       : "",
	       row->device->info.software ? "  not a GPU" : "");
	fflush(stdout);
}

static void add_row(struct report *report, const struct row *row, int err)
{
	if (err)
		report->status = cli_fail("%s, %s: %s", row->device->accel,
					  row->codec, row->why.text);
	else if (report->rows)
		json_array_append_new(report->rows, row_to_json(row));
	else
		print_row(row);
}

/*
 * Steps through the sets of page codecs that are timed: each alone, and then
 * all together. Starts with 0, and returns 0 at the end.
 */
static uint32_t next_codecs(uint32_t codecs, struct row *row)
{
	if (codecs == GPU_CODECS_ALL)
		return 0;
	for (int codec = 0; codec < CODEC_COUNT; codec++) {
		row->codec = codec_name(codec);
		if (encodings[codec].encode_page &&
		    GPU_CODEC_BIT(codec) > codecs)
			return GPU_CODEC_BIT(codec);
	}
	row->codec = "auto";
	return GPU_CODECS_ALL;
}

static void time_host(struct report *report, const struct survey_entry *device,
		      const struct bench_data *data, unsigned threads)
{
	struct row row = { .device = device, .threads = threads };

	for (uint32_t codecs = 0; (codecs = next_codecs(codecs, &row));) {
		add_row(report, &row,
			bench_host(data, &device->options, codecs, threads,
				   &row.result, &row.why));
	}
	row.cpu_decodes = true;
	for (size_t i = 0; i < ARRAY_COUNT(levels); i++) {
		row.codec = levels[i].name;
		add_row(report, &row,
			bench_runs_host(data, &device->options, levels[i].level,
					threads, &row.result, &row.why));
	}
}

static void time_cpu(struct report *report, struct bench_data data,
		     unsigned threads)
{
	static const struct survey_entry cpu = { .accel = "cpu",
						 .options.accel = ACCEL_CPU };
	struct row row = { .device = &cpu,
			   .codec = "liblz4",
			   .threads = threads };

	if (threads == 1)
		data.count = data.distinct;
	add_row(report, &row,
		bench_liblz4(&data, threads, &row.result, &row.why));
	time_host(report, &cpu, &data, threads);
}

static void time_kernels(struct report *report,
			 const struct survey_entry *device,
			 const struct bench_data *data)
{
	struct row row = { .device = device, .codec = "kernels" };
	struct bench_device *bench;
	int err = bench_device_open(device, data->count, &bench, &row.why);

	if (err) {
		add_row(report, &row, err);
		return;
	}
	for (uint32_t codecs = 0; (codecs = next_codecs(codecs, &row));) {
		add_row(report, &row,
			bench_kernels(bench, data, codecs, &row.result,
				      &row.why));
	}
	row.cpu_decodes = true;
	for (size_t i = 0; i < ARRAY_COUNT(levels); i++) {
		row.codec = levels[i].name;
		add_row(report, &row,
			bench_runs_kernels(bench, data, levels[i].level,
					   &row.result, &row.why));
	}
	bench_device_close(bench);
}

static void time_device(struct report *report,
			const struct survey_entry *device,
			const struct bench_data *data)
{
	char name[TEXT_ESCAPED_BYTES(sizeof(device->info.name))];
	struct bench_data few = { 0 };
	struct why why;

	if (device->info.software) {
		if (bench_data_load(report->path, SOFTWARE_PAGES, 0, &few,
				    &why)) {
			report->status = cli_fail("%s", why.text);
			return;
		}
		data = &few;
	}
	if (!report->rows)
		printf("\n%s is %s\n", device->accel,
		       text_escape(name, sizeof(name), device->info.name));
	time_host(report, device, data, MAX(thread_cpu_count(), 2));
	time_kernels(report, device, data);
	bench_data_free(&few);
}

/*
 * Every row is timed on the same pages, so the device that needs the most
 * decides how many.
 */
static size_t pages_needed(const struct survey *survey)
{
	size_t pages = 0;

	for (size_t i = 0; i < survey->count; i++)
		if (!survey->entries[i].err &&
		    !survey->entries[i].info.software)
			pages = MAX(pages,
				    bench_pages_for(&survey->entries[i].info));
	return pages;
}

static int time_all(struct report *report, const struct codec_options *wanted)
{
	struct bench_data data;
	struct survey survey;
	struct why why;

	survey_run(wanted, SURVEY_THOROUGH, &survey);
	if (wanted->accel != ACCEL_AUTO && survey.count && survey.entries->err)
		return cli_fail("cannot use %s: %s; --accel cpu needs no GPU",
				survey.entries->accel,
				survey.entries->why.text);
	if (bench_data_load(report->path, BENCH_SAMPLE_PAGES,
			    pages_needed(&survey), &data, &why))
		return cli_fail("%s", why.text);
	if (data.unreadable)
		log_line(
			LOG_WARNING,
			"left out %zu files or directories that cannot be read",
			data.unreadable);

	if (!report->rows)
		printf("%-7s %-8s %-12s %9s %7s %9s %9s\n", "device", "codec",
		       "timed", "pages", "ratio", "enc GB/s", "dec GB/s");
	time_cpu(report, data, 1);
	if (thread_cpu_count() > 1)
		time_cpu(report, data, thread_cpu_count());
	for (size_t i = 0; i < survey.count; i++) {
		const struct survey_entry *device = &survey.entries[i];

		if (!device->err)
			time_device(report, device, &data);
		else if (*device->info.name)
			log_line(LOG_WARNING, "left out %s: %s", device->accel,
				 device->why.text);
	}
	bench_data_free(&data);
	return report->status;
}

static int run(int argc, char **argv)
{
	struct codec_options wanted;
	bool as_json;

	if (accel_options(argc, argv, &wanted, &as_json) ||
	    cli_operands(argc, argv, 1))
		return EXIT_USAGE;

	struct report report = { argv[optind], as_json ? json_array() : NULL,
				 0 };
	int status = time_all(&report, &wanted);
	json_t *all = json_pack("{so?}", "results", report.rows);
	if (all && json_array_size(report.rows))
		cli_print_json(all);
	json_decref(all);
	return status;
}

/* clang-format off */
const struct command command_bench = {
	.name = "bench",
	.arguments = "[--json] [--accel DEVICE] PATH",
	.summary = "Time each codec and each device on your data.",
	.help =
	"Reads up to 256 MiB of the files at or below PATH, and writes nothing.\n"
	"Rates are in plain bytes, and each round trip is checked.\n\n"
	"Options:\n"
	"  --json          print JSON\n"
	"  --accel DEVICE  what to time beside the CPU: auto (every device that\n"
	"                  works), cpu (nothing), cuda[:N] or webgpu\n\n"
	"Example:\n"
	"  pleatfs bench /usr/include\n",
	.run = run,
};
/* clang-format on */
