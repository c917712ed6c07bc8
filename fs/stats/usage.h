/* What a file or a subtree takes, from the tables: nothing is decoded. */
#ifndef FS_STATS_USAGE_H
#define FS_STATS_USAGE_H

#include "fs/stats/largest.h"
#include "fs/stats/owners.h"
#include "fs/stats/stats.h"

/*
 * Takes the sums of one subdirectory, after those of the ones inside it. A
 * failure is returned from the scan.
 */
typedef int usage_visit(void *arg, size_t depth, const char *name,
			const struct meta_counters *sums);

struct usage_scan {
	size_t depth; /* of the deepest subdirectories to visit */
	size_t remembered_bytes_max; /* for hard links and shared pages */
	usage_visit *visit;
	void *arg;
	/* Unless they are NULL, these get each file once. */
	struct owners *owners;
	struct largest *largest;
	/* Out. A file or a page counts once in each sum that it is under. */
	struct meta_counters sums;
	uint64_t unreadable; /* entries left out, as the caller may not read
				them */
};

/* Sums the job's target as the store's own counters sum the whole. */
int usage_scan(struct job *job, struct usage_scan *scan);

#endif
