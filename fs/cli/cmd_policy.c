#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>

#include "fs/cli/commands.h"
#include "fs/cli/target.h"
#include "fs/policy/policy.h"
#include "fs/transfer/place.h"

/* The option for each setting returns this plus its enum policy_setting. */
enum { OPTION_SETTING = 256 };

struct arguments {
	bool as_json, allow_network, recursive;
	unsigned settings; /* those to change */
	struct policy values;
	uint64_t cap_bytes; /* 0 unless it is to change */
};

static int read_setting(const char *command, enum policy_setting setting,
			struct arguments *out)
{
	struct why why;

	out->settings |= 1U << setting;
	if (!strcasecmp(optarg, "default"))
		policy_assign(&out->values, &(struct policy){ 0 },
			      1U << setting);
	else if (policy_parse_setting(&out->values, setting, optarg, &why))
		return cli_usage(command, "%s", why.text);
	return 0;
}

static int read_cap(const char *command, struct arguments *out)
{
	struct why why;

	if (cap_parse(strcasecmp(optarg, "default") ? optarg : "off",
		      &out->cap_bytes, &why))
		return cli_usage(command, "%s", why.text);
	return 0;
}

static int read_arguments(int argc, char **argv, struct arguments *out)
{
	static const struct option options[] = {
		{ "codec", required_argument, NULL,
		  OPTION_SETTING + POLICY_CODEC },
		{ "level", required_argument, NULL,
		  OPTION_SETTING + POLICY_LEVEL },
		{ "age", required_argument, NULL, OPTION_SETTING + POLICY_AGE },
		{ "solid", required_argument, NULL,
		  OPTION_SETTING + POLICY_SOLID },
		{ "size", required_argument, NULL, 's' },
		{ "reset", no_argument, NULL, 'x' },
		{ "recursive", no_argument, NULL, 'r' },
		{ "allow-network", no_argument, NULL, 'N' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	int option;

	while ((option = cli_option(argc, argv, ":rR", options)) != -1) {
		if (option == '?' ||
		    (option == 's' && read_cap(argv[0], out)) ||
		    (option >= OPTION_SETTING &&
		     read_setting(argv[0], option - OPTION_SETTING, out)))
			return EXIT_USAGE;
		if (option == 'x')
			out->settings = (1U << POLICY_SETTINGS) - 1;
		out->recursive |= option == 'r' || option == 'R';
		out->allow_network |= option == 'N';
		out->as_json |= option == 'j';
	}
	if (out->recursive && !out->settings)
		return cli_usage(argv[0],
				 "--recursive needs a setting to change");
	return cli_operands(argc, argv, 1);
}

/* The daemon cannot tell that a request came through a read-only bind mount. */
static bool is_read_only(const char *path)
{
	struct statvfs mount;

	return !statvfs(path, &mount) && mount.f_flag & ST_RDONLY;
}

static int run_job(const struct arguments *arguments, const char *typed,
		   json_t **result_out, struct why *why)
{
	struct job_kind kind = job_policy;
	struct target target;
	struct place place;
	bool changes = arguments->settings || arguments->cap_bytes;
	int err = place_find(typed, &place);

	if (err)
		return why_set(why, err, "cannot open %s: %s", typed,
			       strerror(-err));
	if (changes && place.kind == PLACE_MOUNT && is_read_only(typed))
		return why_set(why, -EROFS,
			       "%s is mounted read-only; change its policy"
			       " through a read-write mount",
			       typed);

	bool is_below_store = place.kind == PLACE_STORE && place.inner[0];
	err = target_open(is_below_store ? place.root : typed, &target, why);
	if (err)
		return err;
	target.codec.accel = ACCEL_CPU;
	target.allow_network = arguments->allow_network;
	kind.writes = changes;

	uint64_t cap = arguments->cap_bytes;
	json_t *request = json_pack(
		"{si ss sb so*}", "settings", arguments->settings, "values",
		policy_format(&arguments->values).text, "recursive",
		arguments->recursive, "size",
		cap ? json_integer(cap == CAP_OFF ? 0 : (json_int_t)cap)
		    : NULL);
	if (is_below_store &&
	    json_object_set_new(request, "path", job_pack_bytes(place.inner))) {
		json_decref(request);
		request = NULL;
	}
	err = target_run(&target, &kind, request, result_out, why);
	target_close(&target);
	if (err || !cap || json_object_get(*result_out, "size_bytes"))
		return err;
	json_decref(*result_out);
	return why_set(
		why, -EOPNOTSUPP,
		"an older version of pleatfs serves this mount, and cannot"
		" set a size; unmount it first");
}

static void print_row(const json_t *result, const char *title, const char *key,
		      const char *value)
{
	const char *source =
		job_string(json_object_get(result, "sources"), key);
	const char *note = "by default";

	if (!strcmp(source, "file"))
		note = "set on this path";
	else if (!strcmp(source, "mount"))
		note = "from a mount option";
	else if (!strcmp(source, "store"))
		note = "the store's default";
	printf("%-7s%-10s %s\n", title, value, note);
}

static void print_policy(const json_t *result)
{
	char level[24];

	snprintf(level, sizeof(level), "%lld", job_number(result, "level"));
	print_row(result, "Codec", "codec", job_string(result, "codec"));
	print_row(result, "Level", "level", level);
	print_row(result, "Age", "age", job_string(result, "age"));
	print_row(result, "Solid", "solid", job_string(result, "solid"));
	if (job_number(result, "size_bytes"))
		print_row(result, "Size", "size",
			  size_format(job_number(result, "size_bytes")).text);
}

static int run(int argc, char **argv)
{
	struct arguments arguments = { 0 };
	json_t *result = NULL;
	struct why why;

	if (read_arguments(argc, argv, &arguments))
		return EXIT_USAGE;
	if (run_job(&arguments, argv[optind], &result, &why))
		return cli_fail("%s", why.text);
	if (arguments.as_json)
		cli_print_json(result);
	else
		print_policy(result);

	json_int_t refused = job_number(result, "refused_files");
	json_decref(result);
	if (refused)
		return cli_fail("left out %lld that you do not own or cannot"
				" enter",
				refused);
	return 0;
}

/* clang-format off */
const struct command command_policy = {
	.name = "policy",
	.arguments = "[OPTIONS] PATH",
	.summary = "Show or set how a store, a directory or a file is compressed.",
	.help =
"PATH is a store, a mountpoint, or a path inside either. New files inherit the\n"
"policy of their directory. The value 'default' removes a setting.\n"
"\n"
"Options:\n"
"  --codec CODEC    write with auto, lz4, zstd or zstd:LEVEL\n"
"  --level N        optimize at this zstd level, from 1 to 22\n"
"  --age DURATION   optimize what is unchanged for this long: 10min, 7d, off\n"
"  --solid WHEN     allow solid runs, or never make them: allow, never\n"
"  --size SIZE      cap what the whole store takes on its disk: 100G, off\n"
"  --reset          remove every setting that is not given, except the size\n"
"  -r, --recursive  also change everything below a directory\n"
"  --allow-network  write to a store on a network filesystem\n"
"  --json           print JSON\n"
"\n"
"Example:\n"
"  pleatfs policy --codec zstd ~/data\n"
"  pleatfs policy --solid never ~/data/databases\n",
	.run = run,
};
/* clang-format on */
