#include "fs/fuse/bdi.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/*
 * The kernel enforces this share strictly. It stays well below the level at
 * which the kernel holds up all writers, because the daemon must be able to
 * write to the store in order to clean the mount's pages.
 */
enum { DIRTY_PERCENT = 50 };

static bool set(dev_t device, const char *name, unsigned value)
{
	char path[80];

	snprintf(path, sizeof(path), "/sys/class/bdi/%u:%u/%s", major(device),
		 minor(device), name);

	int fd = open(path, O_WRONLY | O_CLOEXEC);
	if (fd < 0)
		return false;

	bool is_set = dprintf(fd, "%u\n", value) > 0;
	close(fd);
	return is_set;
}

bool bdi_raise_readahead(dev_t device)
{
	return set(device, "read_ahead_kb", BDI_READAHEAD_BYTES / KIB);
}

void bdi_raise_dirty_limit(dev_t device)
{
	set(device, "max_ratio", DIRTY_PERCENT);
}
