/* What `compress` and `uncompress` share: the end of their report. */
#ifndef FS_CLI_INPLACE_RUN_H
#define FS_CLI_INPLACE_RUN_H

#include "fs/inplace/inplace.h"

/*
 * Prints the problems and notes of a result, which may be NULL, and then the
 * failure, if any. Frees the result, and returns the exit status.
 */
int inplace_report(json_t *result, bool as_json, int err,
		   const struct why *why);

#endif
