/* TARGET on a command line: a store, or a file or directory inside a mount. */
#ifndef FS_CLI_TARGET_H
#define FS_CLI_TARGET_H

#include "fs/job/job.h"

struct target {
	const char *path; /* as typed; borrowed */
	int fd; /* inside a mount; -1 for a store that is not mounted */
	uint64_t ino;
	struct codec_options codec; /* for the latter; starts as ACCEL_AUTO */
	bool allow_network;	    /* for the latter too; starts as false */
};

/*
 * A store that is mounted here is reached through its mount. What is in no
 * mount is taken for a store, and only target_run() finds out if it is one.
 */
int target_open(const char *path, struct target *out, struct why *why);
void target_close(struct target *target);

/*
 * Runs a job in the daemon, or else opens the store and runs it here, showing
 * its progress. Takes `request`, and gives -ENOMEM if that is NULL. The result
 * is the caller's. After Ctrl-C it waits for the job to stop, and gives -EINTR.
 */
int target_run(const struct target *target, const struct job_kind *kind,
	       json_t *request, json_t **result_out, struct why *why);

#endif
