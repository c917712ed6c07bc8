/* The step of the optimize command that makes identical pages one. */
#ifndef FS_OPTIMIZE_DEDUP_H
#define FS_OPTIMIZE_DEDUP_H

#include "fs/optimize/selection.h"

/* 64 MiB of index, for 12 GiB of pages. */
enum { DEDUP_INDEX_PAGES = 3 << 20 };

struct dedup_totals {
	uint64_t pages; /* of files, that now share another's */
	uint64_t saved_bytes;
};

/*
 * With more than `index_pages` pages it makes several scans. With far more it
 * indexes only a sample of them.
 */
int dedup_run(struct selection *selection, size_t index_pages,
	      struct dedup_totals *out);

#endif
