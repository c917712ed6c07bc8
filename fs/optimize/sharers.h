/* The other files that map a page which is being rewritten. */
#ifndef FS_OPTIMIZE_SHARERS_H
#define FS_OPTIMIZE_SHARERS_H

#include "fs/optimize/pace.h"
#include "fs/scan/scan.h"

struct sharers {
	struct volume *volume;
	struct meta_db *db;
	pthread_mutex_t *lock; /* for `db`; NULL if only one thread uses it */
	struct pace *pace;     /* NULL unless the work is in the background */
};

/*
 * Call this without the lock, for at most RUN_PAGES swaps that have been made.
 * It makes the same swap in every other committed file that maps the old page,
 * so that the old page dies.
 */
int sharers_follow(struct sharers *sharers, const struct page_swap *swaps,
		   size_t count);

#endif
