/*
 * The ranges of run ids that may still hold work for the background optimizer,
 * and when to look at each. Only the start of the first is kept in the store.
 */
#ifndef FS_OPTIMIZE_BACKLOG_H
#define FS_OPTIMIZE_BACKLOG_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct run_range {
	TAILQ_ENTRY(run_range) link;
	uint64_t first_run, end_run;
	int64_t due_ns;
	int64_t since_ns; /* when it was added, or first put off */
	bool was_put_off;
};

struct backlog {
	TAILQ_HEAD(run_ranges, run_range) ranges; /* by id */
	uint64_t end_run;			  /* of all that were added */
};

/* Forgets every range. A zeroed backlog needs this before its first use. */
void backlog_reset(struct backlog *backlog, uint64_t first_run);

/* Adds the runs up to `end_run`, to be looked at after `delay_ns`. */
int backlog_add(struct backlog *backlog, uint64_t end_run, int64_t delay_ns);

/* Returns the range that is due first, or NULL if there is none. */
struct run_range *backlog_next(struct backlog *backlog);

/* Removes the runs below `end_run` from a range, which may free it. */
void backlog_finish(struct backlog *backlog, struct run_range *range,
		    uint64_t end_run);

/*
 * Puts off the runs of a range below `end_run` for at least `delay_ns`. The
 * delay grows with the time that they have been put off, so that a log which
 * never rests, or a snapshot which stays, costs less and less. It may free the
 * range.
 */
void backlog_put_off(struct backlog *backlog, struct run_range *range,
		     uint64_t end_run, int64_t delay_ns);

/* Returns the run id below which nothing waits. */
uint64_t backlog_cursor(const struct backlog *backlog);

#endif
