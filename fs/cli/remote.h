/* The client side of the ioctl channel to a daemon. */
#ifndef FS_CLI_REMOTE_H
#define FS_CLI_REMOTE_H

#include "fs/job/channel.h"

/*
 * Asks the daemon behind `fd`, a file or a directory, who it is. Returns
 * -ENOTTY if `fd` is not inside a pleatfs mount.
 */
int remote_hello(int fd, struct channel_hello *out);

/* Runs a job in the daemon behind `fd`, as target_run() describes. */
int remote_run(int fd, const char *job, const json_t *request,
	       json_t **result_out, struct why *why);

#endif
