/*
 * One round of the background optimizer: it shares and then recompresses the
 * pages that one survey found ready. It does not commit what it changed last.
 */
#ifndef FS_OPTIMIZE_ROUND_H
#define FS_OPTIMIZE_ROUND_H

#include "fs/optimize/duplicates.h"
#include "fs/optimize/frames.h"
#include "fs/optimize/run_survey.h"

/* What rounds have done since the caller last recorded and cleared it. */
struct round_totals {
	uint64_t saved_bytes;
	uint64_t replaced_bytes; /* of the old pages, which are dead now */
	struct kept_pages kept;
};

/*
 * `recent` holds the pages of earlier rounds, and starts zeroed. The survey is
 * made again if sharing changed anything. It stops with -ENOSPC before the disk
 * is full.
 */
int round_run(struct run_survey *survey, struct page_index *recent,
	      struct round_totals *totals);

/* Returns -ENOSPC unless programs could still write `bytes`. */
int round_check_room(struct volume *volume, uint64_t bytes);

#endif
