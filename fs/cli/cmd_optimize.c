#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/duration.h"
#include "fs/cli/commands.h"
#include "fs/cli/target.h"
#include "fs/optimize/optimize.h"

struct arguments {
	bool as_json, allow_network, no_solid, rewrite_linked;
	int level; /* 0 if it is not given */
	int64_t older_than_s;
	struct codec_options codec;
	const char **excludes; /* ends with NULL */
};

static int read_option(int option, const char *command, struct arguments *out)
{
	const char **exclude = out->excludes;
	struct why why;

	out->as_json |= option == 'j';
	out->allow_network |= option == 'N';
	out->no_solid |= option == 'n';
	out->rewrite_linked |= option == 'r';
	if (option == 'a' && codec_parse_accel(optarg, &out->codec, &why))
		return cli_usage(command, "%s", why.text);
	if (option == 'l')
		return cli_number(command, "--level", 1, LEVEL_MAX,
				  &out->level);
	if (option == 'o' && duration_parse(optarg, &out->older_than_s))
		return cli_usage(command,
				 "--older-than takes a number and a unit, as in"
				 " 90min, 12h, 30d, 2w or 6months, not '%s'",
				 optarg);
	if (option == 'x' && !optarg[strspn(optarg, "/")])
		return cli_usage(command,
				 "--exclude needs a name or a pattern");
	if (option == 'x') {
		while (*exclude)
			exclude++;
		*exclude = optarg;
	}
	return option == '?' ? EXIT_USAGE : 0;
}

static int read_arguments(int argc, char **argv, struct arguments *out)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "level", required_argument, NULL, 'l' },
		{ "older-than", required_argument, NULL, 'o' },
		{ "exclude", required_argument, NULL, 'x' },
		{ "no-solid", no_argument, NULL, 'n' },
		{ "accel", required_argument, NULL, 'a' },
		/* Scripts may still use "--a" as short for --allow-network. */
		{ "a", no_argument, NULL, 'N' },
		{ "allow-network", no_argument, NULL, 'N' },
		{ "rewrite-linked", no_argument, NULL, 'r' },
		{ 0 },
	};

	for (int option; (option = cli_option(argc, argv, ":", options)) != -1;)
		if (read_option(option, argv[0], out))
			return EXIT_USAGE;
	if (out->no_solid && out->level)
		return cli_usage(argv[0],
				 "--level is for solid runs, and --no-solid"
				 " makes none");
	return cli_operands(argc, argv, 1);
}

/*
 * Returns the part of `path` below the directory `top`, with its leading slash.
 * Returns NULL if `path` is not below `top`.
 */
static const char *below(const char *top, const char *path)
{
	size_t size = top ? strlen(top) : 0;

	while (size && top[size - 1] == '/')
		size--;
	return size && !strncmp(path, top, size) && path[size] == '/'
		       ? path + size
		       : NULL;
}

/* Adds a pattern without its repeated and trailing slashes. */
static int add_pattern(json_t *patterns, const char *typed)
{
	char *pattern = strdup(typed), *end = pattern;

	for (const char *at = typed; pattern && *at; at++)
		if (*at != '/' || (at[1] && at[1] != '/'))
			*end++ = *at;
	if (!pattern)
		return -1;
	*end = '\0';

	int failed = json_array_append_new(patterns, job_pack_bytes(pattern));
	free(pattern);
	return failed;
}

/*
 * A pattern is matched relative to TARGET, but the shell completes paths
 * relative to the working directory. So every way to read the pattern is sent.
 */
static int add_exclude(json_t *patterns, const char *typed, const char *target)
{
	char *real_target = realpath(target, NULL);
	char *real_typed = strchr(typed, '/') ? realpath(typed, NULL) : NULL;
	const char *readings[] = {
		typed,
		below(".", typed),
		below(target, typed),
		below(real_target, real_typed ? real_typed : typed),
	};
	int failed = 0;

	for (size_t i = 0; i < ARRAY_COUNT(readings); i++)
		if (readings[i])
			failed |= add_pattern(patterns, readings[i]);
	free(real_target);
	free(real_typed);
	return failed;
}

static json_t *make_request(const struct arguments *arguments,
			    const char *target)
{
	bool has_level = arguments->level || arguments->no_solid;
	json_t *patterns = json_array();

	for (const char **at = arguments->excludes; *at; at++)
		if (add_exclude(patterns, *at, target)) {
			json_decref(patterns);
			return NULL;
		}
	return json_pack(
		"{so* sI so sb}", "level",
		has_level ? json_integer(arguments->no_solid ? LEVEL_PAGED
							     : arguments->level)
			  : NULL,
		"older_than_s", (json_int_t)arguments->older_than_s, "excludes",
		patterns, "rewrite_linked", arguments->rewrite_linked);
}

static void print_step(const char *title, json_int_t saved_bytes,
		       json_int_t pages)
{
	printf("%-13s%s %10s", title, saved_bytes < 0 ? "added" : "saved",
	       size_format(llabs(saved_bytes)).text);
	if (pages)
		printf("  %lld page%s", pages, pages == 1 ? "" : "s");
	putchar('\n');
}

static void print_linked(const json_t *skipped)
{
	json_int_t stored = job_number(skipped, "stored_bytes");
	json_int_t dead = job_number(skipped, "dead_bytes");

	if (!stored && !dead)
		return;
	printf("\nSkipped %s of pages and %s of dead space: a snapshot or"
	       " another link\nholds their packs, so rewriting them would only"
	       " take more disk. Remove it and\nrun optimize again, or give"
	       " --rewrite-linked.\n",
	       size_format(stored).text, size_format(dead).text);
}

static void print_table(const json_t *result, bool no_solid)
{
	const json_t *saved = json_object_get(result, "saved_bytes");

	printf("Files        %lld", job_number(result, "files"));
	if (job_number(result, "skipped_files"))
		printf(", and %lld skipped",
		       job_number(result, "skipped_files"));
	putchar('\n');
	print_step("Sharing", job_number(saved, "sharing"),
		   job_number(result, "shared_pages"));
	print_step(no_solid ? "Unpacking" : "Compressing",
		   job_number(saved, "compressing"),
		   job_number(result, "rewritten_pages"));
	print_step("Reclaiming", job_number(saved, "reclaiming"), 0);
	printf("All packs    %s, from %s\n",
	       size_format(job_number(result, "after_bytes")).text,
	       size_format(job_number(result, "before_bytes")).text);
	print_linked(json_object_get(result, "skipped_linked"));
}

static int optimize(const struct arguments *arguments, const char *path)
{
	struct target target;
	struct why why;
	json_t *result = NULL;

	if (target_open(path, &target, &why))
		return cli_fail("%s", why.text);
	if (target.fd >= 0 && arguments->codec.accel != ACCEL_AUTO) {
		target_close(&target);
		return cli_fail("%s is mounted, so the mount's accel= option "
				"chooses the device; leave out --accel",
				path);
	}
	target.codec = arguments->codec;
	target.allow_network = arguments->allow_network;

	int err = target_run(&target, &job_optimize,
			     make_request(arguments, path), &result, &why);
	target_close(&target);
	if (err)
		return cli_fail("%s", why.text);
	if (arguments->as_json)
		cli_print_json(result);
	else
		print_table(result, arguments->no_solid);

	json_int_t damaged = job_number(result, "damaged_pages");
	json_decref(result);
	if (damaged)
		return cli_fail(
			"left %lld damaged page%s alone; 'pleatfs verify'"
			" names the files",
			damaged, damaged == 1 ? "" : "s");
	return 0;
}

static int run(int argc, char **argv)
{
	struct arguments arguments = {
		.codec.accel = ACCEL_AUTO,
		.excludes = calloc(argc, sizeof(char *)),
	};

	if (!arguments.excludes)
		return cli_fail("out of memory");

	int status = read_arguments(argc, argv, &arguments);
	if (!status)
		status = optimize(&arguments, argv[optind]);
	free(arguments.excludes);
	return status;
}

/* clang-format off */
const struct command command_optimize = {
	.name = "optimize",
	.arguments = "[OPTIONS] TARGET",
	.summary = "Share duplicate pages, compress harder, return dead space.",
	.help =
	"TARGET is a store, or a path inside a mount, which stays in use meanwhile.\n"
	"Up to 32 pages become one zstd frame, a solid run: a random read decodes\n"
	"all of it, and damage loses all of it. It is safe to interrupt, and the\n"
	"next run skips what is done. A mount also does this by itself, for files\n"
	"that have reached the age in 'pleatfs policy'.\n\n"
	"Options:\n"
	"  --level N              zstd's level, 1 to 22, in place of the policy's 9\n"
	"  --older-than DURATION  only files not modified for this long: 12h, 30d\n"
	"  --exclude GLOB         skip the files and directories that match\n"
	"  --no-solid             make no solid runs, and turn any back into pages\n"
	"  --accel DEVICE         without a mount: auto, cpu, cuda[:N] or webgpu\n"
	"  --allow-network        write to a store on a network filesystem\n"
	"  --rewrite-linked       also rewrite what a snapshot holds, using more disk\n"
	"  --json                 print JSON\n\n"
	"Example:\n"
	"  pleatfs optimize --older-than 7d --exclude '*.qcow2' ~/data\n",
	.run = run,
};
/* clang-format on */
