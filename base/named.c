#include "base/named.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

/* Asking for a file's times would make some hosts flush or restamp it. */
enum { WANTED = STATX_INO | STATX_NLINK };

/*
 * The name and the descriptor are both looked up each time, because an overlay
 * may renumber a file when it copies it up. Some FUSE hosts derive the number
 * from the path, so there only a link count of 0 shows that the open file was
 * replaced. Others give every file a count of 0.
 */
static bool differ(const struct statx *named, const struct statx *held)
{
	return named->stx_ino != held->stx_ino ||
	       named->stx_dev_major != held->stx_dev_major ||
	       named->stx_dev_minor != held->stx_dev_minor ||
	       (named->stx_nlink && !held->stx_nlink);
}

int named_check(int dir_fd, const char *name, int fd)
{
	struct statx named, held;

	if (statx(dir_fd, name, AT_SYMLINK_NOFOLLOW, WANTED, &named) ||
	    statx(fd, "", AT_EMPTY_PATH, WANTED, &held))
		return errno == ENOENT || errno == ESTALE ? -ESTALE : 0;
	return differ(&named, &held) ? -ESTALE : 0;
}
