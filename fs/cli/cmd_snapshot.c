#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/cli/commands.h"
#include "fs/cli/target.h"
#include "fs/snapshot/snapshot.h"

struct dest {
	char path[PATH_MAX + NAME_MAX + 1]; /* with no symlink in it */
	struct stat parent;
};

/*
 * Makes the destination absolute, since the daemon has a different working
 * directory. The last component need not exist.
 */
static int resolve(const char *typed, struct dest *out)
{
	char copy[sizeof(out->path)], parent[PATH_MAX];

	if (!realpath(typed, out->path)) {
		if (errno != ENOENT || !*typed)
			return -errno;
		snprintf(copy, sizeof(copy), "%s", typed);
		if (!realpath(dirname(copy), parent))
			return -errno;
		snprintf(copy, sizeof(copy), "%s", typed);
		snprintf(out->path, sizeof(out->path), "%s/%s",
			 parent[1] ? parent : "", basename(copy));
	}
	memcpy(copy, out->path, sizeof(copy));
	return stat(dirname(copy), &out->parent) ? -errno : 0;
}

/* A snapshot into its own mount would deadlock the daemon. */
static bool is_inside_mount(const struct target *target,
			    const struct dest *dest)
{
	struct stat mount, status = dest->parent;

	stat(dest->path, &status);
	return target->fd >= 0 && !fstat(target->fd, &mount) &&
	       status.st_dev == mount.st_dev;
}

static int take(const struct target *target, const char *typed, json_t **out,
		struct why *why)
{
	struct dest dest;
	int err = resolve(typed, &dest);

	if (err)
		return why_set(why, err, "cannot make a snapshot in %s: %s",
			       typed, strerror(-err));
	if (is_inside_mount(target, &dest))
		return why_set(
			why, -EINVAL,
			"%s is inside the mount; choose a place outside it",
			typed);
	return target_run(target, &job_snapshot,
			  json_pack("{so sI sI}", "dest",
				    job_pack_bytes(dest.path), "device",
				    (json_int_t)dest.parent.st_dev, "ino",
				    (json_int_t)dest.parent.st_ino),
			  out, why);
}

static void print_summary(const json_t *result)
{
	json_int_t files = job_number(result, "files");

	printf("%s holds %lld file%s, %s. Packs: %s linked, %s copied.\n",
	       job_string(result, "path"), files, files == 1 ? "" : "s",
	       size_format(job_number(result, "logical_bytes")).text,
	       size_format(job_number(result, "linked_bytes")).text,
	       size_format(job_number(result, "copied_bytes")).text);
}

static int run(int argc, char **argv)
{
	bool as_json;

	if (cli_json_option(argc, argv, &as_json) ||
	    cli_operands(argc, argv, 2))
		return EXIT_USAGE;

	struct target target;
	struct why why;
	json_t *result = NULL;
	if (target_open_whole(argv[optind], &target, &why))
		return cli_fail("%s", why.text);
	target.codec.accel = ACCEL_CPU;

	int err = take(&target, argv[optind + 1], &result, &why);
	target_close(&target);
	if (err)
		return cli_fail("%s", why.text);
	if (as_json)
		cli_print_json(result);
	else
		print_summary(result);

	json_int_t missing = job_number(result, "missing_packs");
	json_decref(result);
	if (missing)
		return cli_fail(
			"the store has lost %lld pack%s, so the snapshot"
			" is damaged too; 'pleatfs verify' names the files",
			missing, missing == 1 ? "" : "s");
	return 0;
}

/* clang-format off */
const struct command command_snapshot = {
	.name = "snapshot",
	.arguments = "[--json] TARGET DEST",
	.summary = "Make DEST an independent store of this moment.",
	.help =
	"TARGET is a store or its mountpoint, which stays in use meanwhile. DEST is a\n"
	"missing or empty directory. On the same filesystem the two share their packs\n"
	"by hard link, so only metadata is copied; on another, everything is.\n\n"
	"Options:\n"
	"  --json  print JSON\n\n"
	"Example:\n"
	"  pleatfs snapshot ~/data /backup/monday\n",
	.run = run,
};
/* clang-format on */
