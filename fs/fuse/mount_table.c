#include "fs/fuse/mount_table.h"

#include <limits.h>
#include <string.h>

bool mounts_is_ours(const struct mntent *mount)
{
	return !strcmp(mount->mnt_type, "fuse.pleatfs");
}

static int each(bool wants_all, mounts_visit *visit, void *arg)
{
	/* Two paths with every byte escaped, and the options. */
	char line[9 * PATH_MAX];
	FILE *table = setmntent("/proc/self/mounts", "re");
	struct mntent mount;
	int result = 0;

	if (!table)
		return 0;
	while (!result && getmntent_r(table, &mount, line, sizeof(line)))
		if (wants_all || mounts_is_ours(&mount))
			result = visit(arg, &mount);
	endmntent(table);
	return result;
}

int mounts_each(mounts_visit *visit, void *arg)
{
	return each(false, visit, arg);
}

int mounts_each_of_any_type(mounts_visit *visit, void *arg)
{
	return each(true, visit, arg);
}
