/* Small macros that every folder uses. Arguments may be evaluated twice. */
#ifndef BASE_UTIL_H
#define BASE_UTIL_H

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN, MAX, howmany, roundup */
#include <time.h>

#define KIB 1024LL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define MS_NS 1000000LL
#define SECOND_NS (1000 * MS_NS)

#define ARRAY_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                    \
	((type *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_at, args_at)                                        \
	__attribute__((format(printf, format_at, args_at)))

static inline int64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND_NS + now.tv_nsec;
}

#endif
