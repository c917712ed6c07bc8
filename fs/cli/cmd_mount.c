/* `pleatfs mount`, and the helper that mount(8) runs. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/cli/commands.h"
#include "fs/folder/folder.h"
#include "fs/fuse/daemon.h"
#include "fs/fuse/mountpoint.h"

/*
 * Parses the -o lists in a second pass, so that -s applies wherever it stands.
 */
static int parse_lists(int argc, char **argv, const char *letters,
		       const struct option *longs,
		       struct mount_options *options)
{
	struct why why;
	int option;

	optind = 0;
	while ((option = cli_option(argc, argv, letters, longs)) != -1)
		if (option == 'o' && mount_options_parse(optarg, options, &why))
			return cli_usage("mount", "%s", why.text);
	return cli_operands(
		argc, argv,
		options->flags & MOUNT_REMOUNT && argc - optind < 2 ? 1 : 2);
}

static int remount(int argc, char **argv, const char *letters,
		   const struct option *longs, struct remount request)
{
	char list[PATH_MAX] = "";
	size_t size = 0;
	struct why why;
	int option;

	optind = 0;
	while ((option = cli_option(argc, argv, letters, longs)) != -1)
		if (option == 'o' && size < sizeof(list))
			size += snprintf(list + size, sizeof(list) - size,
					 "%s,", optarg);
	if (size >= sizeof(list))
		return cli_fail("the list of options is too long");
	request.list = list;
	request.path = argv[argc - 1];
	/* As the kernel does, the helper ignores the source. */
	if (!request.is_whole_list && argc - optind == 2)
		request.store_path = argv[optind];
	return mountpoint_remount(&request, &why) ? cli_fail("%s", why.text)
						  : EXIT_SUCCESS;
}

/* A compressed folder keeps the options that `compress` chose for it. */
static void apply_folder_options(const char *store_path, const char *mountpoint,
				 struct mount_options *options)
{
	struct folder folder, point;

	if (!folder_find(store_path, &folder) && folder.owner == geteuid() &&
	    !folder_locate(mountpoint, &point) &&
	    !strcmp(point.dir, folder.dir))
		mount_options_parse(folder.options, options, NULL);
}

static int run(int argc, char **argv)
{
	static const struct option longs[] = {
		{ "foreground", no_argument, NULL, 'f' },
		{ "options", required_argument, NULL, 'o' },
		{ 0 },
	};
	const char *letters = ":fo:";
	struct mount_options options = MOUNT_OPTIONS_DEFAULT;
	bool foreground = false;
	int option;

	while ((option = cli_option(argc, argv, letters, longs)) != -1) {
		if (option == '?')
			return EXIT_USAGE;
		foreground |= option == 'f';
	}
	if (argc - optind == 2)
		apply_folder_options(argv[optind], argv[optind + 1], &options);
	if (parse_lists(argc, argv, letters, longs, &options))
		return EXIT_USAGE;
	if (options.flags & MOUNT_REMOUNT)
		return remount(argc, argv, letters, longs,
			       (struct remount){ .options = &options });
	return daemon_mount(argv[optind], argv[optind + 1], &options,
			    foreground)
		       ? EXIT_FAILURE
		       : EXIT_SUCCESS;
}

static int run_helper(int argc, char **argv)
{
	static const struct option none[] = { { 0 } };
	const char *letters = ":sfnvo:t:";
	struct mount_options options = MOUNT_OPTIONS_DEFAULT;
	bool fake = false;
	int option;

	while ((option = cli_option(argc, argv, letters, none)) != -1) {
		if (option == '?')
			return HELPER_EXIT_USAGE;
		fake |= option == 'f';
		options.sloppy |= option == 's';
	}
	/*
	 * mount(8) passes nosuid and nodev if they apply, and never their
	 * opposites. So for root, suid and dev are the default.
	 */
	if (!geteuid())
		options.flags = MOUNT_SUID | MOUNT_DEV;
	if (parse_lists(argc, argv, letters, none, &options))
		return HELPER_EXIT_USAGE;
	if (fake)
		return EXIT_SUCCESS;

	struct remount request = { .options = &options, .is_whole_list = true };
	int failed = options.flags & MOUNT_REMOUNT
			     ? remount(argc, argv, letters, none, request)
			     : daemon_mount(argv[optind], argv[optind + 1],
					    &options, false);
	return failed ? HELPER_EXIT_FAILURE : EXIT_SUCCESS;
}

/* clang-format off */
const struct command command_mount = {
	.name = "mount",
	.arguments = "[-f] [-o OPTIONS] STORE MOUNTPOINT",
	.summary = "Mount a store, and return once it serves.",
	.help =
	"Options:\n"
	"  -f, --foreground      stay in the foreground, and log to stderr\n"
	"  -o, --options LIST    any of those below, with commas between\n"
	"\n"
	"Mount options:\n"
	"  ro              change nothing; many such mounts can share a store\n"
	"  accel=DEVICE    auto (the default), cpu, cuda[:N] or webgpu\n"
	"  codec=CODEC     write with auto, lz4, zstd or zstd:LEVEL\n"
	"  optimize=AGE    optimize what is unchanged this long: 10min, off\n"
	"  size=SIZE       take at most this much of the host's disk: 100G, off\n"
	"  keep_free=SIZE  stop all users but root while the disk has this much free\n"
	"  at=NAME         mount this backup, or 'latest', read-only; STORE is then\n"
	"                  a directory of backups, or s3://BUCKET/PREFIX\n"
	"  cache=SIZE      keep this much of a backup from S3 on disk (default: 4G)\n"
	"  allow_other     let other users in, as modes and ACLs allow\n"
	"  allow_network   write to a store on a network filesystem\n"
	"  nonempty        hide what is in the mountpoint\n"
	"  noatime         never move access times; the default is relatime\n"
	"  remount         as root, change ro, rw, size, keep_free or the options below;\n"
	"                  STORE can then be left out\n"
	"\n"
	"suid, dev, noexec, nodiratime, strictatime, sync, dirsync, nofail and the like\n"
	"mean what they do in mount(8).\n"
	"\n"
	"Example:\n"
	"  pleatfs mount -o accel=cpu ~/store ~/data\n",
	.run = run,
};
/* clang-format on */

const struct command command_mount_helper = {
	.name = "mount",
	.arguments = "STORE MOUNTPOINT [-sfnv] [-o OPTIONS]",
	.summary = "Mount a store for mount(8); see 'pleatfs mount --help'.",
	.help = "Options:\n"
		"  -f  check the arguments, and mount nothing\n"
		"  -s  pass over unknown mount options\n"
		"\n"
		"Example:\n"
		"  mount -t fuse.pleatfs /srv/store /srv/data\n",
	.run = run_helper,
};
