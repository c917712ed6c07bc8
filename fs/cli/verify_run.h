/* What `verify` and fsck.pleatfs share: the run, its report and its status. */
#ifndef FS_CLI_VERIFY_RUN_H
#define FS_CLI_VERIFY_RUN_H

#include "fs/verify/verify.h"

/* The exit statuses that fsck(8) defines. */
enum {
	FSCK_CLEAN = 0,
	FSCK_REPAIRED = 1,
	FSCK_DAMAGED = 4,
	FSCK_FAILED = 8,
	FSCK_USAGE = 16,
};

struct verify_request {
	struct verify_options options;
	const char *accel; /* as typed, or NULL */
	const char *from;  /* a DEST to heal from, or NULL */
	bool json;
};

/* Verifies a TARGET, prints the report and returns the exit status. */
int verify_run(const char *path, const struct verify_request *request);

#endif
