/*
 * The process's log, and the sentence that explains a refusal to a person.
 * Any thread may log.
 */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include <syslog.h>

#include "base/util.h"

/*
 * One line on stderr, or in syslog after log_to_syslog(). It goes through
 * text_escape(), so names are passed as their own bytes.
 */
PRINTF_LIKE(2, 3) void log_line(int priority, const char *format, ...);

/* The same for arguments that are all escaped already, as those of JSON are. */
PRINTF_LIKE(2, 3) void log_escaped(int priority, const char *format, ...);

void log_to_syslog(void);

/* The cause of a failure and its remedy, as one line with no newline. */
struct why {
	char text[1024];
};

/* Fills `why`, which may be NULL, and returns `err`. */
PRINTF_LIKE(3, 4)
int why_set(struct why *why, int err, const char *format, ...);

#endif
