/* The facts of a `status` report, from a daemon or from the store itself. */
#ifndef FS_CLI_STATUS_GATHER_H
#define FS_CLI_STATUS_GATHER_H

#include "fs/cli/status_find.h"

/*
 * Work for a probe, on a struct status_subject. Each report that it tells is
 * the one that holds if it gets no further.
 */
void status_gather(struct probe *probe, const void *subject);

/* The report that holds before it has told any. NULL without memory. */
json_t *status_first_report(const struct status_subject *subject);

#endif
