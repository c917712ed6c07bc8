#ifndef BASE_CHECKS_H
#define BASE_CHECKS_H

#include <stdbool.h>

/*
 * Whether to make the checks that are too slow or too strict for a release.
 * It is true under a sanitizer, and in a binary to which the tests link a
 * definition of their own.
 */
bool is_test_build(void);

#endif
