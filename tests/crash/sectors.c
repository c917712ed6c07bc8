#include "tests/crash/sectors.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ENTRIES_MAX = 1 << 20 };

struct entry {
	uint64_t device, ino, generation;
	uint64_t offset, size; /* of a sync: its mark, and 0 */
};

static struct log {
	_Atomic uint64_t count;
	struct entry entries[ENTRIES_MAX];
} * shared;

__attribute__((constructor)) static void map_log(void)
{
	const char *path = getenv("PLEATFS_SECTORS");

	if (!path)
		return;

	int fd = open(path, O_RDWR);
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED,
		      fd, 0);
	if (shared == MAP_FAILED)
		abort();
	close(fd);
}

static void add(int fd, uint64_t offset, uint64_t size)
{
	int before = errno;
	uint32_t generation[2] = { 0 }; /* the call is declared with a long */
	struct stat status;

	if (shared && !fstat(fd, &status) && S_ISREG(status.st_mode) &&
	    !ioctl(fd, FS_IOC_GETVERSION, generation)) {
		uint64_t at = shared->count++;

		if (at < ENTRIES_MAX)
			shared->entries[at] =
				(struct entry){ status.st_dev, status.st_ino,
						generation[0], offset, size };
	}
	errno = before;
}

void sectors_note_write(int fd, uint64_t offset, uint64_t size)
{
	if (size)
		add(fd, offset, size);
}

uint64_t sectors_mark(void)
{
	return shared ? shared->count : 0;
}

void sectors_note_sync(int fd, uint64_t mark)
{
	add(fd, mark, 0);
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __real_ftruncate64(int fd, off_t size);

/* The host clears the rest of the last block, and so writes it again. */
int __wrap_ftruncate64(int fd, off_t size)
{
	struct stat status;
	off_t kept = fstat(fd, &status) ? size : status.st_size;
	int result = __real_ftruncate64(fd, size);

	if (!result && size < kept && size % 4096)
		sectors_note_write(fd, size - 1, 1);
	return result;
}
/* NOLINTEND(bugprone-reserved-identifier) */
