/* TARGET on a command line: a store, or a file or directory inside a mount. */
#ifndef FS_CLI_TARGET_H
#define FS_CLI_TARGET_H

#include "fs/job/job.h"

struct target {
	const char *path; /* as typed; borrowed */
	int fd; /* inside a mount; -1 for a store that is not mounted */
	uint64_t ino;
	/*
	 * These two apply only to a store that is not mounted. target_open()
	 * sets them to ACCEL_AUTO and false.
	 */
	struct codec_options codec;
	bool allow_network;
};

/*
 * A store that is mounted is reached through its mount. A path outside a
 * mount is accepted if it may be a store, which target_run() then checks.
 */
int target_open(const char *path, struct target *out, struct why *why);

/*
 * For a copy: also refuses the store of a folder whose files are on the move.
 */
int target_open_whole(const char *path, struct target *out, struct why *why);
void target_close(struct target *target);

/*
 * Runs a job and shows its progress: in the daemon if the target is mounted,
 * and otherwise in this process. It frees `request`, and returns -ENOMEM if
 * that is NULL. The caller frees the result. After Ctrl-C it waits for the job
 * to stop, and returns -EINTR.
 */
int target_run(const struct target *target, const struct job_kind *kind,
	       json_t *request, json_t **result_out, struct why *why);

#endif
