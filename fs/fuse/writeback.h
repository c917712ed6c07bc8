/*
 * Pages that were dirtied through a shared mapping. The kernel sends them long
 * after the program's store, and drops them if that fails. No signal can reach
 * the program then, so the loss is reported in every other way that there is.
 */
#ifndef FS_FUSE_WRITEBACK_H
#define FS_FUSE_WRITEBACK_H

#include <inttypes.h>
#include <stdatomic.h>
#include <sys/ioctl.h>

#include "fs/fuse/libfuse.h"

struct writeback {
	_Atomic uint64_t begun, ended; /* requests */
	_Atomic uint64_t lost_files;
};

/* Takes a WRITE that the kernel marks as a write-back, and replies. */
void writeback_write(fuse_req_t request, fuse_ino_t ino, const char *bytes,
		     size_t size, off_t offset, struct fuse_file_info *info);

/* The error that every sync and close of this handle must give, or 0. */
int writeback_error(const struct fuse_file_info *info);

/* What an unmount asks first. Daemons of the first release give ENOTTY. */
struct writeback_status {
	uint64_t mappable_handles, begun, ended, lost_files;
};

#define WRITEBACK_STATUS _IOR(0xb9, 0x73, struct writeback_status)

void writeback_reply_status(fuse_req_t request);

/* For a message. It takes `lost_files`. */
#define WRITEBACK_LOST                                                         \
	"changes made through shared mappings were lost in %" PRIu64           \
	" file(s), which the mount's log names"

#endif
