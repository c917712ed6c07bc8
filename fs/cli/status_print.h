/* A report of `status`, for people. */
#ifndef FS_CLI_STATUS_PRINT_H
#define FS_CLI_STATUS_PRINT_H

#include <jansson.h>

void status_print(const json_t *report);

#endif
