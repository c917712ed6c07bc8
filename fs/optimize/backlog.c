#include "fs/optimize/backlog.h"

#include <errno.h>
#include <stdlib.h>

#include "fs/optimize/run_survey.h"

#define BACKOFF_MAX_NS (6 * 3600 * SECOND_NS)

enum {
	/* New runs join a range for this part of their delay, and delay it. */
	JOINING_DIVISOR = 8,
	/* A range is put off again for this part of the time so far. */
	BACKOFF_DIVISOR = 4,
};

static void drop(struct backlog *backlog, struct run_range *range)
{
	TAILQ_REMOVE(&backlog->ranges, range, link);
	free(range);
}

void backlog_reset(struct backlog *backlog, uint64_t first_run)
{
	for (struct run_range *range = TAILQ_FIRST(&backlog->ranges), *next;
	     range; range = next) {
		next = TAILQ_NEXT(range, link);
		free(range);
	}
	TAILQ_INIT(&backlog->ranges);
	backlog->end_run = first_run;
}

int backlog_add(struct backlog *backlog, uint64_t end_run, int64_t delay_ns)
{
	struct run_range *last = TAILQ_LAST(&backlog->ranges, run_ranges);
	int64_t now = monotonic_ns();

	if (end_run <= backlog->end_run)
		return 0;
	if (!last || last->was_put_off || last->end_run != backlog->end_run ||
	    now > last->since_ns + delay_ns / JOINING_DIVISOR ||
	    last->due_ns < last->since_ns + delay_ns) {
		last = malloc(sizeof(*last));
		if (!last)
			return -ENOMEM;
		*last = (struct run_range){ .first_run = backlog->end_run,
					    .since_ns = now };
		TAILQ_INSERT_TAIL(&backlog->ranges, last, link);
	}
	last->end_run = backlog->end_run = end_run;
	last->due_ns = now + delay_ns;
	return 0;
}

/*
 * One large round makes fuller frames and fewer commits than many small ones.
 */
static void join_due(struct backlog *backlog, struct run_range *range)
{
	int64_t now = monotonic_ns();

	for (struct run_range *next = TAILQ_NEXT(range, link), *after;
	     next && !next->was_put_off && next->due_ns <= now; next = after) {
		after = TAILQ_NEXT(next, link);
		range->end_run = next->end_run;
		drop(backlog, next);
	}
}

struct run_range *backlog_next(struct backlog *backlog)
{
	struct run_range *first = NULL, *range;

	TAILQ_FOREACH (range, &backlog->ranges, link)
		if (!first || range->due_ns < first->due_ns)
			first = range;
	if (first && !first->was_put_off)
		join_due(backlog, first);
	return first;
}

void backlog_finish(struct backlog *backlog, struct run_range *range,
		    uint64_t end_run)
{
	range->first_run = end_run;
	if (end_run >= range->end_run)
		drop(backlog, range);
}

/* Returns the part of a range below `end_run`, or all of it without memory. */
static struct run_range *split(struct run_range *range, uint64_t end_run)
{
	struct run_range *part =
		end_run < range->end_run ? malloc(sizeof(*part)) : NULL;

	if (!part)
		return range;
	*part = *range;
	part->end_run = range->first_run = end_run;
	TAILQ_INSERT_BEFORE(range, part, link);
	return part;
}

void backlog_put_off(struct backlog *backlog, struct run_range *range,
		     uint64_t end_run, int64_t delay_ns)
{
	int64_t now = monotonic_ns();

	range = split(range, end_run);
	if (!range->was_put_off)
		range->since_ns = now;
	range->was_put_off = true;
	range->due_ns = now + MAX(delay_ns,
				  MIN((now - range->since_ns) / BACKOFF_DIVISOR,
				      BACKOFF_MAX_NS));

	/*
	 * A trickle of writes to a young file must not make a range for each.
	 */
	struct run_range *before = TAILQ_PREV(range, run_ranges, link);
	if (before && before->was_put_off &&
	    range->end_run - before->first_run <= SURVEY_RUNS) {
		before->end_run = range->end_run;
		before->due_ns = MIN(before->due_ns, range->due_ns);
		before->since_ns = MAX(before->since_ns, range->since_ns);
		drop(backlog, range);
	}
}

uint64_t backlog_cursor(const struct backlog *backlog)
{
	const struct run_range *first = TAILQ_FIRST(&backlog->ranges);

	return first ? first->first_run : backlog->end_run;
}
