/*
 * Watches long work for a person. If stderr is a terminal it shows a bar with
 * the rate and the time left. The first SIGINT, SIGTERM or SIGHUP sets `stop`;
 * the same signal again ends the process. One at a time in a process.
 */
#ifndef FS_CLI_PROGRESS_H
#define FS_CLI_PROGRESS_H

#include "fs/job/job.h"

struct progress;

/* `watched` must outlive it. NULL, which is no harm, if it cannot start. */
struct progress *progress_start(struct job_progress *watched);

/* Wipes the bar and restores the signals. Accepts NULL. */
void progress_end(struct progress *progress);

#endif
