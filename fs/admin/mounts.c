#include "fs/admin/mounts.h"

#include <limits.h>
#include <string.h>

int mounts_each(mounts_visit *visit, void *arg)
{
	/* Two paths with every byte escaped, and the options. */
	char line[9 * PATH_MAX];
	FILE *table = setmntent("/proc/self/mounts", "re");
	struct mntent mount;
	int result = 0;

	if (!table)
		return 0;
	while (!result && getmntent_r(table, &mount, line, sizeof(line)))
		if (!strcmp(mount.mnt_type, "fuse.pleatfs"))
			result = visit(arg, &mount);
	endmntent(table);
	return result;
}
