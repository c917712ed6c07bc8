/*
 * Shows the progress of long work. If stderr is a terminal, it draws a bar with
 * the rate and the time left. The first SIGINT, SIGTERM or SIGHUP sets `stop`,
 * and the same signal again ends the process. A process may have only one at a
 * time.
 */
#ifndef FS_CLI_PROGRESS_H
#define FS_CLI_PROGRESS_H

#include "fs/job/job.h"

struct progress;

/*
 * `watched` must stay valid until progress_end(). Returns NULL if memory runs
 * out, and the work can then go on without a bar.
 */
struct progress *progress_start(struct job_progress *watched);

/* Wipes the bar and restores the signals. Accepts NULL. */
void progress_end(struct progress *progress);

#endif
