/* Every command, in the order of `pleatfs --help`. Each has its own file. */
#ifndef FS_CLI_COMMANDS_H
#define FS_CLI_COMMANDS_H

#include "fs/cli/cli.h"

/* clang-format off */
#define COMMANDS(X) \
	X(compress) \
	X(uncompress) \
	X(init) \
	X(mount) \
	X(unmount) \
	X(status) \
	X(stats) \
	X(verify) \
	X(optimize) \
	X(policy) \
	X(snapshot) \
	X(backup) \
	X(backups) \
	X(restore) \
	X(estimate) \
	X(import) \
	X(export) \
	X(upgrade) \
	X(devices) \
	X(bench) \
	/* end of the list */

/* What runs instead when the binary is called by another name. */
#define HELPERS(X) \
	X("fsck.pleatfs", fsck) \
	X("fsck.fuse.pleatfs", fsck) \
	X("mount.fuse.pleatfs", mount_helper) \
	X("umount.fuse.pleatfs", unmount_helper) \
	/* end of the list */
/* clang-format on */

#define COMMAND_DECLARE(name) extern const struct command command_##name;
#define HELPER_DECLARE(program, name) COMMAND_DECLARE(name)
COMMANDS(COMMAND_DECLARE)
HELPERS(HELPER_DECLARE)

#endif
