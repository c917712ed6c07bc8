/* The other files that map a page which is being rewritten. */
#ifndef FS_OPTIMIZE_SHARERS_H
#define FS_OPTIMIZE_SHARERS_H

#include <pthread.h>

#include "fs/optimize/selection.h"

/* Starts zeroed but for its first two members. */
struct sharers {
	struct selection *selection;
	pthread_mutex_t *lock; /* for the selection and its connection */
	uint64_t last_run;
	uint32_t last_spared; /* a bit for each page of that run */
};

/* With the lock. 1 if a file that is to be left alone maps the page. */
int sharers_any_spared(struct sharers *sharers, struct page_ref ref);

/*
 * Without the lock. Makes every committed sharer follow `swaps`, which are
 * done, so that the old pages die. At most RUN_PAGES.
 */
int sharers_follow(struct sharers *sharers, const struct page_swap *swaps,
		   size_t count);

#endif
