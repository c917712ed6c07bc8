/* cmocka, with the headers that it expects before it. */
#ifndef TESTS_KERNELS_CHECK_H
#define TESTS_KERNELS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

/* Like fail_msg(), but the compiler can see that it does not return. */
#define FAIL(...)                                                              \
	do {                                                                   \
		fail_msg(__VA_ARGS__);                                         \
		abort();                                                       \
	} while (0)

static inline void *allocated(void *memory)
{
	if (!memory)
		FAIL("out of memory");
	return memory;
}

#endif
