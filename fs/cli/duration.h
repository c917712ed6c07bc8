#ifndef FS_CLI_DURATION_H
#define FS_CLI_DURATION_H

#include <stdint.h>

/* "30d", "1.5 hours", "1h30m". -EINVAL without a unit, unless it is 0. */
int duration_parse(const char *text, int64_t *seconds_out);

#endif
