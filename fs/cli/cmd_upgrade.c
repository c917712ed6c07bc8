#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cpu_ref/encodings.h"
#include "fs/cli/commands.h"
#include "fs/cli/target.h"
#include "fs/stats/stats.h"
#include "fs/volume/volume.h"

static int refuse_if_mounted(const char *path, struct why *why)
{
	struct target target;
	int err = target_open(path, &target, why);

	if (err)
		return err;
	if (target.fd >= 0)
		err = why_set(why, -EBUSY,
			      "%s is mounted; unmount it, and then give"
			      " 'pleatfs upgrade' the store's directory",
			      path);
	target_close(&target);
	return err;
}

/* Recovers from any crash, and refuses a store that needs repair. */
static int settle(struct store *store, struct why *why)
{
	const struct codec_options cpu = { .accel = ACCEL_CPU };
	struct volume *volume;
	int err = volume_attach(store, &cpu, &volume, why);

	return err ? err : volume_close(volume);
}

static int upgrade(const char *path, const struct store_options *options,
		   uint64_t *added_out, struct why *why)
{
	struct store *store;
	int err = refuse_if_mounted(path, why);

	if (!err)
		err = store_open(path, options, &store, why);
	if (err)
		return err;
	*added_out = encoding_features() & ~store->label.identity.incompatible;
	why->text[0] = '\0';
	if (*added_out)
		err = settle(store, why);
	if (!err)
		err = store_add_features(store, encoding_features());
	store_close(store);
	if (err && !why->text[0])
		why_set(why, err,
			"cannot upgrade %s: %s; its files are unharmed, and the"
			" command can be run again",
			path, strerror(-err));
	return err;
}

static void report(uint64_t added, bool as_json)
{
	if (as_json) {
		json_t *result = json_pack(
			"{so so}", "added", stats_feature_names(added),
			"features", stats_feature_names(encoding_features()));

		cli_print_json(result);
		json_decref(result);
	} else if (added) {
		puts("Upgraded. Older versions of pleatfs will now refuse this"
		     " store.");
	} else {
		puts("Already up to date. Older versions of pleatfs refuse this"
		     " store.");
	}
}

static int run(int argc, char **argv)
{
	static const struct option longs[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "allow-network", no_argument, NULL, 'N' },
		{ 0 },
	};
	struct store_options options = { .purpose = "upgrade",
					 .refuse_network = true };
	bool as_json = false;
	uint64_t added = 0;
	struct why why;
	int option;

	while ((option = cli_option(argc, argv, ":", longs)) != -1) {
		if (option == '?')
			return EXIT_USAGE;
		as_json |= option == 'j';
		options.refuse_network &= option != 'N';
	}
	if (cli_operands(argc, argv, 1))
		return EXIT_USAGE;
	if (upgrade(argv[optind], &options, &added, &why))
		return cli_fail("%s", why.text);
	report(added, as_json);
	return EXIT_SUCCESS;
}

/* clang-format off */
const struct command command_upgrade = {
	.name = "upgrade",
	.arguments = "[--json] [--allow-network] STORE",
	.summary = "Give an old store the features that new ones have.",
	.help =
	"Optimizing then stores arrays of numbers smaller. Older versions of pleatfs\n"
	"will refuse the store, and that cannot be undone. It must not be mounted.\n\n"
	"Options:\n"
	"  --json           print JSON\n"
	"  --allow-network  upgrade a store on a network filesystem\n\n"
	"Example:\n"
	"  pleatfs upgrade ~/store\n",
	.run = run,
};
/* clang-format on */
