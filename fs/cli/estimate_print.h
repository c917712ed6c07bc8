/* Prints the result of an estimate, for `estimate` and `compress`. */
#ifndef FS_CLI_ESTIMATE_PRINT_H
#define FS_CLI_ESTIMATE_PRINT_H

#include <jansson.h>

void estimate_print(const json_t *result);

/* Only its first lines: the size now, as written, and after optimizing. */
void estimate_print_sizes(const json_t *result);

#endif
