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
	uint32_t last_left_out; /* a bit for each page of that run */
};

/*
 * Needs the lock. Returns 1 if a file that is to be left alone maps the page.
 */
int sharers_any_left_out(struct sharers *sharers, struct page_ref ref);

/*
 * Call this without the lock, for at most RUN_PAGES swaps that have been made.
 * It makes the same swap in every other committed file that maps the old page,
 * so that the old page dies.
 */
int sharers_follow(struct sharers *sharers, const struct page_swap *swaps,
		   size_t count);

#endif
