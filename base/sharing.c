#include "base/sharing.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

enum { EXTENTS_AT_ONCE = 64 };

static uint64_t shared_extent_bytes(int fd, uint64_t size)
{
	union {
		struct fiemap map;
		char room[sizeof(struct fiemap) +
			  EXTENTS_AT_ONCE * sizeof(struct fiemap_extent)];
	} request = { .room = { 0 } };
	struct fiemap *map = &request.map;
	uint64_t bytes = 0;

	for (uint64_t at = 0; at < size;) {
		*map = (struct fiemap){ .fm_start = at,
					.fm_length = size - at,
					.fm_extent_count = EXTENTS_AT_ONCE };
		if (ioctl(fd, FS_IOC_FIEMAP, map) || !map->fm_mapped_extents)
			break;
		for (unsigned i = 0; i < map->fm_mapped_extents; i++) {
			const struct fiemap_extent *extent =
				&map->fm_extents[i];

			if (extent->fe_flags & FIEMAP_EXTENT_SHARED)
				bytes += extent->fe_length;
			at = extent->fe_logical + extent->fe_length;
		}
	}
	return MIN(bytes, size);
}

uint64_t sharing_bytes(int dir_fd, const char *name)
{
	struct stat status;

	if (fstatat(dir_fd, name, &status, 0) || !S_ISREG(status.st_mode))
		return 0;
	if (status.st_nlink > 1)
		return status.st_size;

	int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return 0;

	uint64_t bytes = shared_extent_bytes(fd, status.st_size);
	close(fd);
	return bytes;
}
