/*
 * The stats job. Request: `owners`, `largest`, `depth`, and `lines` to get the
 * directories in the form of fs/stats/listing.h. Result: docs/stats.md.
 *
 * Other users get sums of what they may read and nothing else: not the store's
 * figures, nor whether a page is shared, which tells of somebody else's file.
 */
#ifndef FS_STATS_STATS_H
#define FS_STATS_STATS_H

#include "fs/job/job.h"

enum { USAGE_DEPTH_MAX = 100, LARGEST_FILES_MAX = 1000 };

extern const struct job_kind job_stats;

/*
 * Replaces the `lines` of a result of stats, if it has them, with the rows of
 * `directories`. -E2BIG if those would take over about `limit_bytes` of memory.
 */
int listing_expand(json_t *result, uint64_t limit_bytes, struct why *why);

/* The names of a store's incompatible features, as a JSON array. */
json_t *stats_feature_names(uint64_t features);

#endif
