/* Whether deleting a file would return its blocks to the host. */
#ifndef BASE_SHARING_H
#define BASE_SHARING_H

#include <stdint.h>

/*
 * How many bytes of the file something else holds too: all of them if it has
 * another hard link, or else those that a reflink or a snapshot of the host
 * shares. btrfs and XFS report those, and ZFS does not. Returns 0 if the file
 * cannot be examined.
 */
uint64_t sharing_bytes(int dir_fd, const char *name);

#endif
