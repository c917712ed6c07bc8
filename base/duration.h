/* Lengths of time, as people type them. */
#ifndef BASE_DURATION_H
#define BASE_DURATION_H

#include <stddef.h>
#include <stdint.h>

#define DURATION_SECONDS_MAX (1000LL * 365 * 24 * 3600)

/*
 * Parses a duration such as "30d", "1.5 hours" or "1h30m". Every number needs a
 * unit, except for a plain "0". Returns 0 or -EINVAL.
 */
int duration_parse(const char *text, int64_t *seconds_out);

/* Writes it in the largest unit that divides it, such as "90min". */
void duration_format(char *text, size_t capacity, int64_t seconds);

#endif
