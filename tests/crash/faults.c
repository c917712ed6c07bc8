/*
 * Linked into pleatfs-faulty, a copy of the binary whose I/O a test controls
 * through the file that PLEATFS_FAULTS names. faults.py is the other side.
 */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/checks.h"
#include "base/io.h"
#include "tests/crash/sectors.h"

/* These stand in place of an errno. faults.py says what they do. */
enum { FAULT_DIE = 0, FAULT_PAUSE = -1, FAULT_HOLD = -2, FAULT_DELAY = -3 };

enum { DELAY_US = 2000 };

struct faults {
	_Atomic int64_t calls[IO_REMOVE + 1];
	_Atomic int64_t kinds;	 /* a bit for each enum io_op that counts */
	_Atomic int64_t to_pass; /* calls before the first that fails */
	_Atomic int64_t times;	 /* how many fail */
	_Atomic int64_t error;	 /* their errno, or one of the above */
	_Atomic int64_t fired;
	int64_t as_quota;  /* a full disk says EDQUOT */
	char unsynced[32]; /* a path that contains this is never synced */
	char only[32];	   /* if set, only paths that contain it count */
	/* The same count for requests for memory and threads. */
	_Atomic int64_t to_grant, refusals, refused;
};

static struct faults *faults;

__attribute__((constructor)) static void map_faults(void)
{
	static struct faults none;
	const char *path = getenv("PLEATFS_FAULTS");

	faults = &none;
	if (!path)
		return;

	int fd = open(path, O_RDWR);
	faults = mmap(NULL, sizeof(*faults), PROT_READ | PROT_WRITE, MAP_SHARED,
		      fd, 0);
	if (faults == MAP_FAILED)
		abort();
	close(fd);
}

bool is_test_build(void)
{
	return true;
}

static bool path_contains(int fd, const char *part)
{
	char link[32], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, part);
}

int io_fault(enum io_op op, int fd)
{
	if (*faults->only && !path_contains(fd, faults->only))
		return 0;
	faults->calls[op]++;
	if (!(faults->kinds >> op & 1))
		return 0;

	int64_t past = -faults->to_pass--;
	if (past < 0 || past >= faults->times)
		return 0;
	faults->fired++;
	switch (atomic_load(&faults->error)) {
	case FAULT_DIE:
		return raise(SIGKILL);
	case FAULT_PAUSE:
		return raise(SIGSTOP);
	case FAULT_HOLD:
		while (faults->kinds)
			usleep(DELAY_US);
		return 0;
	case FAULT_DELAY:
		usleep(DELAY_US);
		return 0;
	default:
		return -(int)faults->error;
	}
}

static bool is_starved(void)
{
	if (!faults || !faults->refusals)
		return false;

	int64_t past = -faults->to_grant--;
	if (past < 0 || past >= faults->refusals)
		return false;
	faults->refused++;
	errno = ENOMEM;
	return true;
}

/* The linker sends the program's calls to each __wrap_ function. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
int __real_fdatasync(int fd);
int __real_posix_fallocate64(int fd, off_t offset, off_t size);
ssize_t __real_pwrite64(int fd, const void *bytes, size_t size, off_t offset);
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_reallocarray(void *old, size_t count, size_t size);
int __real_pthread_create(pthread_t *out, const pthread_attr_t *attributes,
			  void *(*run)(void *), void *arg);

void *__wrap_malloc(size_t size)
{
	return is_starved() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
	return is_starved() ? NULL : __real_calloc(count, size);
}

void *__wrap_reallocarray(void *old, size_t count, size_t size)
{
	return is_starved() ? NULL : __real_reallocarray(old, count, size);
}

int __wrap_pthread_create(pthread_t *out, const pthread_attr_t *attributes,
			  void *(*run)(void *), void *arg)
{
	return is_starved() ? EAGAIN
			    : __real_pthread_create(out, attributes, run, arg);
}

int __wrap_fdatasync(int fd)
{
	if (*faults->unsynced && path_contains(fd, faults->unsynced))
		return 0;

	uint64_t mark = sectors_mark();
	int result = __real_fdatasync(fd);
	if (!result)
		sectors_note_sync(fd, mark);
	return result;
}

int __wrap_posix_fallocate64(int fd, off_t offset, off_t size)
{
	int error = __real_posix_fallocate64(fd, offset, size);

	return error == ENOSPC && faults->as_quota ? EDQUOT : error;
}

ssize_t __wrap_pwrite64(int fd, const void *bytes, size_t size, off_t offset)
{
	ssize_t put = __real_pwrite64(fd, bytes, size, offset);

	if (put > 0)
		sectors_note_write(fd, offset, put);
	if (put < 0 && errno == ENOSPC && faults->as_quota)
		errno = EDQUOT;
	return put;
}
/* NOLINTEND(bugprone-reserved-identifier) */
