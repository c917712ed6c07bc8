#include "fs/volume/clock.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

int clock_open(void)
{
	int fd = memfd_create("pleatfs-clock", MFD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

struct timespec clock_now(int fd)
{
	struct stat status;

	if (futimens(fd, NULL) || fstat(fd, &status))
		clock_gettime(CLOCK_REALTIME_COARSE, &status.st_mtim);
	return status.st_mtim;
}
