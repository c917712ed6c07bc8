/*
 * Estimates from a sample how much space a directory would take as a store. It
 * writes nothing.
 */
#ifndef FS_ESTIMATE_ESTIMATE_H
#define FS_ESTIMATE_ESTIMATE_H

#include "fs/job/job.h"
#include "meta/policy.h"

/* Of `policy`, only the codec counts. The result is the caller's.
 * docs/moving.md, "estimate", has its keys. */
int estimate_run(const char *path, const struct policy *policy,
		 struct job_progress *progress, json_t **result_out,
		 struct why *why);

#endif
