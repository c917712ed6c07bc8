/*
 * Finds the background optimizer's work among some runs, from the committed
 * tables alone.
 *
 * Run ids only grow, so whatever was written since a moment is in the runs from
 * some id on. A stored page is ready once every file that maps it has an old
 * enough ctime. It is left alone for good if one of those files is overwritten
 * in place, or if its policy says so.
 */
#ifndef FS_OPTIMIZE_RUN_SURVEY_H
#define FS_OPTIMIZE_RUN_SURVEY_H

#include "fs/optimize/pace.h"
#include "fs/scan/scan.h"
#include "fs/volume/policies.h"

/* One survey covers this many run ids, which hold up to 64 MiB. */
enum { SURVEY_RUNS = 512 };

struct ready_page {
	struct mapped_page
		page; /* with the slot of any one file that maps it */
	uint8_t level;
	bool is_in_large_file;
};

struct run_survey {
	/* The caller sets these. */
	struct volume *volume;
	struct meta_db *db;
	const struct volume_policies *policies;
	struct pace *pace; /* NULL if it only counts, and lists no pages */
	uint64_t first_run, end_run;

	struct array ready; /* of struct ready_page, by level, file and page */
	uint64_t waiting_bytes; /* of the pages that are ready or will be */
	time_t ready_at;	/* when a young page is next ready; 0 if none */
	bool has_blocked;	/* a link holds a pack, or a file has no name */
};

/* It may be called again, which replaces the results. */
int run_survey_make(struct run_survey *survey);
void run_survey_release(struct run_survey *survey);

/*
 * Moves `first_run` up to the first run that exists, and sets `end_run` for one
 * survey from there, but no higher than `limit`. Returns 0 if there is no run.
 */
int run_survey_seek(struct run_survey *survey, uint64_t limit);

/* Whether these policies can give any file an age. */
bool run_survey_is_wanted(const struct volume_policies *policies);

/*
 * The stored cursor holds only under the policies that it was saved with, since
 * others may want pages that it has passed. This is a checksum of them.
 */
uint64_t run_survey_policy_key(const struct volume_policies *policies);

/* Returns the run id below which nothing waits. */
uint64_t run_survey_cursor(const struct volume_policies *policies,
			   const struct meta_counters *counters);

#endif
