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

/*
 * Starts a job and returns once it has reached `step`, where it stays until
 * `fd` is closed. Until then its progress is passed on to `watched`.
 */
int remote_run_until(int fd, const char *job, const json_t *request,
		     const char *step, struct job_progress *watched,
		     struct why *why);

#endif
