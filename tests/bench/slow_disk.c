/* Preloaded into the daemon, this makes each pread(2) take 2 ms longer. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/util.h"

/* The name is pread64 in the object file, as it is in the daemon. */
ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
	nanosleep(&(struct timespec){ .tv_nsec = 2 * MS_NS }, NULL);
	return syscall(SYS_pread64, fd, bytes, size, offset);
}
