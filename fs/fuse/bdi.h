/*
 * The kernel's limits on readahead and on dirty pages for one mount. They are
 * settings of the mount's "backing device info", in /sys/class/bdi. Only root
 * can change them, and the daemon works without that, so a failure is silent.
 */
#ifndef FS_FUSE_BDI_H
#define FS_FUSE_BDI_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/util.h"

/* What btrfs uses. A FUSE mount starts with 128 KiB. */
#define BDI_READAHEAD_BYTES (4 * MIB)

/*
 * Returns whether it succeeded. Call it before the reply to INIT, which must
 * then ask for BDI_READAHEAD_BYTES, because the kernel keeps the smaller value.
 */
bool bdi_raise_readahead(dev_t device);

/*
 * Raises the mount's share of the kernel's limit on dirty pages. With the usual
 * 1%, a large shared mapping is written back many times while it is filled.
 */
void bdi_raise_dirty_limit(dev_t device);

#endif
