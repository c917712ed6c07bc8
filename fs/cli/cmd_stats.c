#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fs/cli/commands.h"
#include "fs/cli/target.h"
#include "fs/stats/stats.h"

#define ROWS_BYTES_MAX (1024 * MIB)

static bool has(const json_t *stats, const char *key)
{
	return json_object_get(stats, key);
}

static struct size_text size_of(const json_t *stats, const char *key)
{
	return cli_size(job_number(stats, key));
}

/* A file of holes stores nothing, so its ratio is shown as "-". */
static struct size_text ratio(json_int_t plain_bytes, json_int_t stored_bytes)
{
	struct size_text ratio = { "-" };

	if (stored_bytes)
		snprintf(ratio.text, sizeof(ratio.text),
			 plain_bytes / stored_bytes < 1000 ? "%.2fx" : "%.0fx",
			 (double)plain_bytes / (double)stored_bytes);
	return ratio;
}

static void print_sums(const json_t *stats)
{
	json_int_t plain = job_number(stats, "logical_bytes");
	json_int_t stored = job_number(stats, "stored_bytes");

	printf("Files     %10lld\n", job_number(stats, "files"));
	printf("Size      %10s\n", cli_size(plain).text);
	printf("Stored    %10s", cli_size(stored).text);
	if (stored)
		printf("  %s", ratio(plain, stored).text);
	putchar('\n');
	if (job_number(stats, "shared_bytes"))
		printf("  shared  %10s\n  exclusive%9s\n",
		       size_of(stats, "shared_bytes").text,
		       size_of(stats, "exclusive_bytes").text);
}

static void print_linked(const json_t *stats)
{
	if (!job_number(stats, "linked_bytes"))
		return;
	printf("Linked    %10s  also held by a snapshot or another link",
	       size_of(stats, "linked_bytes").text);
	if (job_number(stats, "linked_dead_bytes"))
		printf("; %s is dead",
		       size_of(stats, "linked_dead_bytes").text);
	putchar('\n');
}

static void print_optimizer(const json_t *optimizer)
{
	bool has_age = job_number(optimizer, "age_seconds");

	if (!optimizer)
		return;
	if (has_age || job_number(optimizer, "waiting_bytes"))
		printf("Waiting   %10s  for a mount to optimize it\n",
		       size_of(optimizer, "waiting_bytes").text);
	if (has_age || job_number(optimizer, "saved_bytes"))
		printf("Saved     %10s  by optimizing in the background\n",
		       size_of(optimizer, "saved_bytes").text);
}

static const char *copy_remark(const json_t *stats)
{
	const char *state = job_string(stats, "metadata_copy");

	if (!state || !strcmp(state, "current") || !strcmp(state, "none"))
		return "";
	return !strcmp(state, "discarded")
		       ? "  its second copy is discarded until there is room"
		       : "  its second copy is stale, and a mount remakes it";
}

static void print_store(const json_t *stats)
{
	json_int_t plain = job_number(stats, "logical_bytes");
	json_int_t used = job_number(stats, "stored_bytes") +
			  job_number(stats, "dead_bytes") +
			  job_number(stats, "metadata_bytes");

	printf("Dead      %10s\n", size_of(stats, "dead_bytes").text);
	printf("Metadata  %10s%s\n", size_of(stats, "metadata_bytes").text,
	       copy_remark(stats));
	printf("Reserve   %10s", size_of(stats, "reserve_bytes").text);
	if (job_number(stats, "lacking_bytes"))
		printf("  used up; free %s on the host",
		       size_of(stats, "lacking_bytes").text);
	putchar('\n');
	printf("On disk   %10s",
	       cli_size(used + job_number(stats, "reserve_bytes")).text);
	if (plain > used)
		printf("  %s without the reserve, saving %s",
		       ratio(plain, used).text, cli_size(plain - used).text);
	putchar('\n');
	print_linked(stats);
	print_optimizer(json_object_get(stats, "optimizer"));
}

static void print_codecs(json_t *stats)
{
	const json_t *bytes = json_object_get(stats, "stored_bytes_by_codec");
	const char *heading = "\nCodec          Pages      Stored\n", *name;
	json_t *count;

	json_object_foreach (json_object_get(stats, "pages"), name, count) {
		if (!json_integer_value(count))
			continue;
		printf("%s%-8s%12lld  %10s\n", heading, name,
		       json_integer_value(count), size_of(bytes, name).text);
		heading = "";
	}
}

static void print_devices(const char *title, json_t *counts)
{
	const char *name;
	json_t *count;
	bool any = false;

	json_object_foreach (counts, name, count) {
		if (!json_integer_value(count))
			continue;
		printf("%-*s%lld pages by %s", any ? 0 : 10, any ? ", " : title,
		       json_integer_value(count), name);
		any = true;
	}
	if (any)
		putchar('\n');
}

static void print_mount(json_t *stats)
{
	const char *state = job_string(stats, "state");
	json_int_t errors = job_number(stats, "errors");

	if (!state)
		return;
	printf("\nState     %s\n", strcmp(state, "failed") != 0
					   ? state
					   : "failed, so read-only; unmount, "
					     "and run 'pleatfs verify"
					     " --repair'");
	printf("Errors    %lld%s\n", errors,
	       errors ? "; 'pleatfs verify' names damaged files" : "");
	print_devices("Encoded", json_object_get(stats, "encoded_by"));
	print_devices("Decoded", json_object_get(stats, "decoded_by"));
}

/* The bar shows the directory's share of the target's stored bytes. */
static void print_directory(const json_t *row, json_int_t whole_bytes)
{
	json_int_t plain = job_number(row, "logical_bytes");
	json_int_t stored = job_number(row, "stored_bytes");
	double part = (double)stored / (double)MAX(whole_bytes, 1);

	printf("%10s  %10s  %7s  ", cli_size(stored).text, cli_size(plain).text,
	       ratio(plain, stored).text);
	cli_print_bar(stdout, part);
	printf("  %s\n", job_string(row, "path"));
}

static void print_table(json_t *stats)
{
	const json_t *rows = json_object_get(stats, "directories");
	json_int_t unreadable = job_number(stats, "unreadable");

	print_sums(stats);
	if (has(stats, "format"))
		print_store(stats);
	print_codecs(stats);
	print_mount(stats);
	if (json_array_size(rows))
		printf("\n%10s  %10s  %7s  %*s  Directory\n", "Stored", "Size",
		       "Ratio", BAR_COLUMNS, "");
	for (size_t i = 0; i < json_array_size(rows); i++)
		print_directory(json_array_get(rows, i),
				job_number(stats, "stored_bytes"));
	if (unreadable)
		printf("\nNot counted: %lld %s that you may not read.\n",
		       unreadable, unreadable == 1 ? "entry" : "entries");
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "depth", required_argument, NULL, 'd' },
		{ 0 },
	};
	bool as_json = false;
	int depth = -1;

	for (int option;
	     (option = cli_option(argc, argv, ":d:", options)) != -1;) {
		if (option == '?' ||
		    (option == 'd' && cli_number(argv[0], "--depth", 0,
						 USAGE_DEPTH_MAX, &depth)))
			return EXIT_USAGE;
		as_json |= option == 'j';
	}
	if (cli_operands(argc, argv, 1))
		return EXIT_USAGE;

	struct target target;
	struct why why;
	json_t *stats = NULL;
	if (target_open(argv[optind], &target, &why))
		return cli_fail("%s", why.text);

	int err = target_run(
		&target, &job_stats,
		depth < 0 ? json_object()
			  : json_pack("{si sb}", "depth", depth, "lines", true),
		&stats, &why);
	target_close(&target);
	if (!err)
		err = listing_expand(stats, ROWS_BYTES_MAX, &why);
	if (err) {
		json_decref(stats);
		return cli_fail("%s", why.text);
	}
	if (as_json)
		cli_print_json(stats);
	else
		print_table(stats);
	json_decref(stats);
	return 0;
}

const struct command command_stats = {
	.name = "stats",
	.arguments = "[--json] [--depth N] TARGET",
	.summary = "Show the space saved, for a store, a directory or a file.",
	.help = "TARGET is a store, or a path inside a mount. Nothing is "
		"decompressed.\n"
		"A page that files share counts once.\n\n"
		"Options:\n"
		"  --json         print JSON\n"
		"  -d, --depth N  also list subdirectories N levels down, "
		"largest first\n\n"
		"Example:\n"
		"  pleatfs stats --depth 2 ~/data\n",
	.run = run,
};
