/* `pleatfs unmount`, and the helper that umount(8) runs. */
#include <errno.h>
#include <stdlib.h>

#include "fs/cli/commands.h"
#include "fs/fuse/mountpoint.h"

static int unmount(int argc, char **argv, bool is_helper)
{
	static const struct option longs[] = {
		{ "lazy", no_argument, NULL, 'l' },
		{ 0 },
	};
	const char *letters = is_helper ? ":flnrvt:" : ":l";
	int flags = 0;
	struct why why;
	int option;

	while ((option = cli_option(argc, argv, letters, longs)) != -1) {
		if (option == '?')
			return EXIT_USAGE;
		flags |= option == 'l' ? MNT_DETACH : 0;
		flags |= option == 'f' ? MNT_FORCE : 0;
	}
	if (cli_operands(argc, argv, 1))
		return EXIT_USAGE;

	int err = mountpoint_unmount(argv[optind], flags, &why);
	/* umount(8) is asked to remove one mount, whatever others there are. */
	if (is_helper && (!err || err == -EADDRINUSE))
		return EXIT_SUCCESS;
	if (why.text[0])
		cli_fail("%s", why.text);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
	return unmount(argc, argv, false);
}

static int run_helper(int argc, char **argv)
{
	int status = unmount(argc, argv, true);

	if (status == EXIT_USAGE)
		return HELPER_EXIT_USAGE;
	return status ? HELPER_EXIT_FAILURE : EXIT_SUCCESS;
}

/* clang-format off */
const struct command command_unmount = {
	.name = "unmount",
	.arguments = "[--lazy] MOUNTPOINT",
	.summary = "Unmount, and return once all is durable and the store is "
		   "free.",
	.help =
	"Options:\n"
	"  -l, --lazy  detach a busy mount now; it ends when its last file closes\n"
	"\n"
	"If a bind mount keeps the store in use, it says where, and exits with 1.\n"
	"\n"
	"Example:\n"
	"  pleatfs unmount ~/data\n",
	.run = run,
};
/* clang-format on */

const struct command command_unmount_helper = {
	.name = "unmount",
	.arguments = "MOUNTPOINT [-flnrv]",
	.summary = "Unmount for umount(8); see 'pleatfs unmount --help'.",
	.help = "Example:\n"
		"  umount /srv/data\n",
	.run = run_helper,
};
