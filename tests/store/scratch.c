#include "tests/store/scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct scratch scratch;

int io_fault(enum io_op op, int fd)
{
	(void)fd;
	scratch.calls[op]++;
	if (!scratch.failures[op])
		return 0;
	scratch.failures[op]--;
	return scratch.failure;
}

void scratch_fail(enum io_op op, int times, int err)
{
	scratch.failures[op] = times;
	scratch.failure = err;
}

int scratch_setup(void **state)
{
	(void)state;
	scratch = (struct scratch){ .path = "/var/tmp/pleatfs-test-XXXXXX" };
	assert_non_null(mkdtemp(scratch.path));
	scratch.dir_fd = open(scratch.path, O_RDONLY | O_DIRECTORY);
	return scratch.dir_fd < 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind,
			struct FTW *place)
{
	(void)status;
	(void)kind;
	(void)place;
	return remove(path);
}

int scratch_teardown(void **state)
{
	(void)state;
	close(scratch.dir_fd);
	return nftw(scratch.path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

int64_t scratch_size(const char *name)
{
	struct stat status;

	return fstatat(scratch.dir_fd, name, &status, 0) ? -1 : status.st_size;
}

void scratch_write(const char *name, const void *bytes, size_t size,
		   uint64_t offset)
{
	int fd = openat(scratch.dir_fd, name, O_WRONLY | O_CREAT, 0600);

	assert_int_equal(pwrite(fd, bytes, size, offset), size);
	close(fd);
}

void scratch_resize(const char *name, uint64_t size)
{
	int fd = openat(scratch.dir_fd, name, O_WRONLY | O_CREAT, 0600);

	assert_int_equal(ftruncate(fd, size), 0);
	close(fd);
}
