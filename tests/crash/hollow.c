/*
 * Preloaded, this makes any disk behave as ZFS with compression does:
 * fallocate only sets a file's size, and zeros take no space.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int extend(int fd, off_t end)
{
	struct stat status;

	if (fstat(fd, &status))
		return -1;
	return status.st_size < end ? ftruncate(fd, end) : 0;
}

int posix_fallocate64(int fd, off64_t offset, off64_t len)
{
	return extend(fd, offset + len) ? errno : 0;
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
	const int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
	const char *bytes = buf;

	if (!n || bytes[0] || memcmp(bytes, bytes + 1, n - 1) != 0)
		return syscall(SYS_pwrite64, fd, buf, n, offset);
	if (extend(fd, offset + (off_t)n) ||
	    fallocate(fd, punch, offset, (off_t)n))
		return -1;
	return (ssize_t)n;
}
