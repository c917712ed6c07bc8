/*
 * Rewrites pages as solid runs, or solid runs as pages. Pages go into runs in
 * the order of the tree, so neighbouring small files share a frame.
 */
#ifndef FS_OPTIMIZE_RECOMPRESS_H
#define FS_OPTIMIZE_RECOMPRESS_H

#include "fs/optimize/optimize.h"
#include "fs/optimize/selection.h"

struct recompress_totals {
	uint64_t pages;		/* rewritten */
	uint64_t damaged_pages; /* left as they are */
	int64_t saved_bytes;
};

int recompress_run(struct selection *selection, struct recompress_totals *out);

#endif
