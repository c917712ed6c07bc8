/*
 * The optimize job. Request: `level`, `older_than_s`, `excludes` and
 * `rewrite_linked`. Result: docs/optimize.md.
 */
#ifndef FS_OPTIMIZE_OPTIMIZE_H
#define FS_OPTIMIZE_OPTIMIZE_H

#include "fs/job/job.h"

/* zstd's levels. LEVEL_PAGED asks for ordinary pages instead. */
enum { LEVEL_PAGED = 0, LEVEL_DEFAULT = 9, LEVEL_MAX = 22 };

extern const struct job_kind job_optimize;

#endif
