/*
 * Ends a mount in which no file is open. The kernel keeps a mount alive for as
 * long as it is some process's working directory, even after a lazy unmount, so
 * the shell that runs `pleatfs uncompress .` would keep the store in use.
 */
#ifndef FS_FUSE_LEAVE_H
#define FS_FUSE_LEAVE_H

#include <sys/ioctl.h>

#include "base/log.h"

#define LEAVE_REQUEST _IO(0xb9, 0x7e)

struct fuse_req;

/* In the daemon: replies, and stops serving if it agrees. */
void leave_answer(struct fuse_req *request);

/* In a command: returns once all is durable and the store is free. */
int leave_ask(const char *mountpoint, const char *store_path, struct why *why);

#endif
