/*
 * Pages that were dirtied through a shared mapping. The kernel writes them back
 * long after the program's store, and drops them if that fails. It is then too
 * late for SIGBUS. So a loss fails later syncs and closes, is logged and
 * counted, and makes `unmount` fail.
 */
#ifndef FS_FUSE_WRITEBACK_H
#define FS_FUSE_WRITEBACK_H

#include <inttypes.h>
#include <stdatomic.h>
#include <sys/ioctl.h>

#include "fs/fuse/libfuse.h"

struct handle;

struct writeback {
	_Atomic uint64_t begun, ended; /* requests */
	_Atomic uint64_t lost_files;
};

/* Takes a WRITE that the kernel marks as a write-back, and replies. */
void writeback_write(fuse_req_t request, fuse_ino_t ino, const char *bytes,
		     size_t size, off_t offset, struct fuse_file_info *info);

/*
 * Returns the error that every sync and close of this handle must give, or 0.
 */
int writeback_error(const struct handle *handle);

/*
 * `unmount` reads this through an ioctl. Daemons of the first release answer
 * ENOTTY.
 */
struct writeback_status {
	uint64_t mappable_handles, begun, ended, lost_files;
};

#define WRITEBACK_STATUS _IOR(0xb9, 0x73, struct writeback_status)

void writeback_reply_status(fuse_req_t request);

/* A printf format whose argument is `lost_files`. */
#define WRITEBACK_LOST                                                         \
	"changes made through shared mappings were lost in %" PRIu64           \
	" file(s), which the mount's log names"

#endif
