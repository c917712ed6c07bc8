/*
 * Whether all is well with a store. A report is a JSON object with the keys of
 * docs/status.md. Its facts come from job_status, or from whatever can be found
 * out without that, and status_judge() draws the conclusions.
 *
 * Other users get the state, the space that `df` shows them, and the errors of
 * files that they may read.
 */
#ifndef FS_STATUS_STATUS_H
#define FS_STATUS_STATUS_H

#include "fs/job/job.h"

/* Its request may have `clear`, which first drops the recorded errors. */
extern const struct job_kind job_status;

/* The keys for a health record, and for free space. NULL without memory. */
json_t *status_describe_record(const struct health_record *record);
json_t *status_describe_space(const struct statvfs *space);

/* These are the values of `state`. */
#define STATE_READ_WRITE "read-write"
#define STATE_READ_ONLY "read-only"
#define STATE_BACKUP "backup"
#define STATE_FAILED "failed"
#define STATE_MOUNTED "mounted"
#define STATE_SILENT "not-answering"
#define STATE_DEAD "dead"
#define STATE_IN_USE "in-use"
#define STATE_UNMOUNTED "unmounted"

/* `message` and `advice` are not escaped yet. `advice` may be NULL. */
int status_add_problem(json_t *report, const char *kind, const char *message,
		       const char *advice);

/*
 * Adds the `problems` that the facts show, the `suggestions` and `ok`.
 * `mountpoint` is NULL for a store that is not mounted.
 */
int status_judge(json_t *report, const char *store, const char *mountpoint);

struct recorder;

/*
 * Starts a mount's thread that finds the paths of errors and saves the health
 * record, again and again if that fails. Returns NULL if the record may not be
 * written, or if there can be no thread.
 */
struct recorder *recorder_start(struct volume *volume);

/* Gives it a moment to find the paths that are missing. Accepts NULL. */
void recorder_stop(struct recorder *recorder);

#endif
