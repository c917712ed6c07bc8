/* A command's end of fs/job/channel.h. */
#ifndef FS_CLI_REMOTE_H
#define FS_CLI_REMOTE_H

#include "fs/job/channel.h"

/* -ENOTTY unless `fd`, a file or a directory, is inside a pleatfs mount. */
int remote_hello(int fd, struct channel_hello *out);

/* Runs a job in the daemon behind `fd`, as target_run() describes. */
int remote_run(int fd, const char *job, const json_t *request,
	       json_t **result_out, struct why *why);

#endif
