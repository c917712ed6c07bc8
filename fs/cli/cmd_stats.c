#include <pwd.h>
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
	return size_format(job_number(stats, key));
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
	printf("Size      %10s\n", size_format(plain).text);
	printf("Stored    %10s", size_format(stored).text);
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
	       size_format(used + job_number(stats, "reserve_bytes")).text);
	if (plain > used)
		printf("  %s without the reserve, saving %s",
		       ratio(plain, used).text, size_format(plain - used).text);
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
	       errors ? "; 'pleatfs status' lists them" : "");
	print_devices("Encoded", json_object_get(stats, "encoded_by"));
	print_devices("Decoded", json_object_get(stats, "decoded_by"));
}

static void print_name(const json_t *row)
{
	const char *name = job_string(row, "path") ?: job_string(row, "user");

	if (name)
		printf("  %s", name);
	else
		printf("  %lld", job_number(row, "uid"));
	if (!has(row, "path"))
		printf(", %lld file%s", job_number(row, "files"),
		       job_number(row, "files") == 1 ? "" : "s");
	putchar('\n');
}

/* A bar shows the row's share of the target's stored bytes. */
static void print_list(const json_t *stats, const char *key, const char *title)
{
	json_int_t whole_bytes = MAX(job_number(stats, "stored_bytes"), 1);
	const json_t *row;
	size_t i;

	json_array_foreach (json_object_get(stats, key), i, row) {
		json_int_t plain = job_number(row, "logical_bytes");
		json_int_t stored = job_number(row, "stored_bytes");

		if (!i)
			printf("\n%10s  %10s  %7s  %*s  %s\n", "Stored", "Size",
			       "Ratio", BAR_COLUMNS, "", title);
		printf("%10s  %10s  %7s  ", size_format(stored).text,
		       size_format(plain).text, ratio(plain, stored).text);
		cli_print_bar(stdout, (double)stored / (double)whole_bytes);
		print_name(row);
	}
}

static void print_table(json_t *stats)
{
	json_int_t unreadable = job_number(stats, "unreadable");

	print_sums(stats);
	if (has(stats, "format"))
		print_store(stats);
	print_codecs(stats);
	print_mount(stats);
	print_list(stats, "directories", "Directory");
	print_list(stats, "owners", "Owner");
	print_list(stats, "largest", "File");
	if (unreadable)
		printf("\nNot counted: %lld %s that you may not read.\n",
		       unreadable, unreadable == 1 ? "entry" : "entries");
}

/* The daemon knows only numbers. */
static int name_users(json_t *rows)
{
	json_t *row;
	size_t i;

	json_array_foreach (rows, i, row) {
		const struct passwd *user = getpwuid(job_number(row, "uid"));

		if (json_object_set_new(row, "user",
					user ? job_text(user->pw_name)
					     : json_null()))
			return -ENOMEM;
	}
	return 0;
}

struct arguments {
	bool as_json, by_owner;
	int depth, largest;
};

static int read_arguments(int argc, char **argv, struct arguments *out)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "depth", required_argument, NULL, 'd' },
		{ "owners", no_argument, NULL, 'o' },
		{ "largest", required_argument, NULL, 'l' },
		{ 0 },
	};

	*out = (struct arguments){ .depth = -1 };
	for (int option;
	     (option = cli_option(argc, argv, ":d:", options)) != -1;) {
		if (option == '?' ||
		    (option == 'd' &&
		     cli_number(argv[0], "--depth", 0, USAGE_DEPTH_MAX,
				&out->depth)) ||
		    (option == 'l' &&
		     cli_number(argv[0], "--largest", 1, LARGEST_FILES_MAX,
				&out->largest)))
			return EXIT_USAGE;
		out->as_json |= option == 'j';
		out->by_owner |= option == 'o';
	}
	return cli_operands(argc, argv, 1);
}

static json_t *make_request(const struct arguments *arguments)
{
	return json_pack("{so* sb sb si}", "depth",
			 arguments->depth < 0 ? NULL
					      : json_integer(arguments->depth),
			 "lines", true, "owners", arguments->by_owner,
			 "largest", arguments->largest);
}

static int complete(json_t *stats, const struct arguments *arguments,
		    struct why *why)
{
	if ((arguments->by_owner && !has(stats, "owners")) ||
	    (arguments->largest && !has(stats, "largest")))
		return why_set(why, -EOPNOTSUPP,
			       "the daemon is too old for --owners and"
			       " --largest; unmount and mount again");
	if (name_users(json_object_get(stats, "owners")) ||
	    name_users(json_object_get(stats, "largest")))
		return why_set(why, -ENOMEM, "out of memory");
	return listing_expand(stats, ROWS_BYTES_MAX, why);
}

static int run(int argc, char **argv)
{
	struct arguments arguments;
	struct target target;
	struct why why;
	json_t *stats = NULL;

	if (read_arguments(argc, argv, &arguments))
		return EXIT_USAGE;
	if (target_open(argv[optind], &target, &why))
		return cli_fail("%s", why.text);

	int err = target_run(&target, &job_stats, make_request(&arguments),
			     &stats, &why);
	target_close(&target);
	if (!err)
		err = complete(stats, &arguments, &why);
	if (err) {
		json_decref(stats);
		return cli_fail("%s", why.text);
	}
	if (arguments.as_json)
		cli_print_json(stats);
	else
		print_table(stats);
	json_decref(stats);
	return 0;
}

/* clang-format off */
const struct command command_stats = {
	.name = "stats",
	.arguments = "[OPTIONS] TARGET",
	.summary = "Show the space saved, for a store, a directory or a file.",
	.help =
	"TARGET is a store, or a path inside a mount. Nothing is decompressed.\n"
	"A page that files share counts once.\n\n"
	"Options:\n"
	"  --json         print JSON\n"
	"  -d, --depth N  also list subdirectories N levels down, largest first\n"
	"  --owners       also list what each user's files take\n"
	"  --largest N    also list the N files that take the most\n\n"
	"Example:\n"
	"  pleatfs stats --depth 2 ~/data\n"
	"  pleatfs stats --owners --largest 10 /srv/data\n",
	.run = run,
};
/* clang-format on */
