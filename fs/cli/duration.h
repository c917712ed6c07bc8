#ifndef FS_CLI_DURATION_H
#define FS_CLI_DURATION_H

#include <stdint.h>

/*
 * Parses a duration such as "30d", "1.5 hours" or "1h30m". Every number needs a
 * unit, except for a plain "0". Returns 0 or -EINVAL.
 */
int duration_parse(const char *text, int64_t *seconds_out);

#endif
