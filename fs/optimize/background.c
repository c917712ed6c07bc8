/*
 * The thread of the background optimizer. It adds the runs of each commit to a
 * backlog, sleeps until some are due, and then makes a round of them. It runs
 * at normal priority, because it takes the volume's locks, and leaves reading
 * and compressing to fs/optimize/idle_worker.h.
 */
#include <stdlib.h>

#include "base/thread.h"
#include "fs/optimize/backlog.h"
#include "fs/optimize/optimize.h"
#include "fs/optimize/round.h"

/* A stream of commits wakes the thread no more often than this. */
#define LISTEN_NS SECOND_NS

/* How long to wait at first for room, for memory, or for a snapshot to go. */
#define RETRY_NS (5 * SECOND_NS)

/* What a remount finds is looked at after a quarter of the age, or this. */
#define START_DELAY_MAX_NS (60 * SECOND_NS)

/* A longer delay than this is cut into several, so that nothing overflows. */
enum { DELAY_MAX_S = 30 * 24 * 3600 };

/* Recording progress must not draw on the reserve. */
#define RECORD_FREE_BYTES_MIN MIB
#define RECLAIM_BYTES_MIN MIB

/* Writers may keep making dead space, and the reclaimer does what is left. */
enum { RECLAIM_STEPS_MAX = 64 };

struct optimizer {
	struct volume *volume;
	pthread_t thread;
	struct pace pace;

	/* The lock of `pace` guards these three. It is taken last of all. */
	uint64_t committed_run; /* every run below it is committed */
	bool has_news;		/* of a commit that was not yet looked at */
	bool is_listening;	/* and would be woken by one */

	struct volume_policies policies;
	uint64_t policy_key;
	int64_t news_read_ns;
	struct backlog backlog;
	struct page_index recent;
	struct volume_view view; /* open only while there is work */
	struct round_totals totals;
	uint64_t recorded_cursor;
	uint64_t unreclaimed_bytes;
};

static int64_t delay_ns(int64_t seconds)
{
	return MIN(seconds, DELAY_MAX_S) * SECOND_NS;
}

/* The volume calls this with its lock held. */
static void note_commit(void *arg, uint64_t committed_run)
{
	struct optimizer *optimizer = arg;

	pthread_mutex_lock(&optimizer->pace.lock);
	optimizer->committed_run = committed_run;
	optimizer->has_news = true;
	if (optimizer->is_listening)
		pthread_cond_signal(&optimizer->pace.wake);
	pthread_mutex_unlock(&optimizer->pace.lock);
}

/* Returns how long new runs can wait before any of their pages is ready. */
static int64_t least_age_ns(const struct volume_policies *policies)
{
	/* Some file may have an age of its own, which only a survey shows. */
	return policies->changes ? SECOND_NS
				 : delay_ns(policies->base.age_s + 1);
}

/* Starts from the stored cursor, or from the first run under new policies. */
static int restart(struct optimizer *optimizer, uint64_t committed_run)
{
	struct volume_status status;

	volume_get_status(optimizer->volume, &status);
	optimizer->policy_key = run_survey_policy_key(&optimizer->policies);
	optimizer->recorded_cursor =
		run_survey_cursor(&optimizer->policies, &status.counters);
	backlog_reset(&optimizer->backlog, optimizer->recorded_cursor);
	return backlog_add(&optimizer->backlog, committed_run,
			   MIN(least_age_ns(&optimizer->policies) / 4,
			       START_DELAY_MAX_NS));
}

/* Without memory it adds nothing, and the next commit makes up for that. */
static void read_news(struct optimizer *optimizer, uint64_t committed_run)
{
	struct volume_policies *policies = &optimizer->policies;
	bool is_first = !optimizer->news_read_ns;

	optimizer->news_read_ns = monotonic_ns();
	volume_get_policies(optimizer->volume, policies);
	if (!run_survey_is_wanted(policies))
		backlog_reset(&optimizer->backlog, committed_run);
	else if (is_first ||
		 run_survey_policy_key(policies) != optimizer->policy_key)
		restart(optimizer, committed_run);
	else
		backlog_add(&optimizer->backlog, committed_run,
			    least_age_ns(policies));
}

static int write_progress(struct meta *meta, void *arg)
{
	struct optimizer *optimizer = arg;
	int err = meta_begin(meta);

	if (err)
		return err;

	uint64_t *counters = meta_counters(meta)->of;
	counters[COUNTER_OPTIMIZER_RUN] = backlog_cursor(&optimizer->backlog);
	counters[COUNTER_OPTIMIZER_KEY] = optimizer->policy_key;
	counters[COUNTER_OPTIMIZER_SAVED] += optimizer->totals.saved_bytes;
	return meta_commit(meta, kept_pages_record(&optimizer->totals.kept,
						   meta_writer(meta)));
}

/*
 * Commits what was rewritten, and only then the cursor that has passed it. A
 * cursor that is a little behind costs a remount one survey, so that alone is
 * not worth a transaction.
 */
static int record_progress(struct optimizer *optimizer)
{
	struct round_totals *totals = &optimizer->totals;
	uint64_t cursor = backlog_cursor(&optimizer->backlog);

	if (!totals->replaced_bytes && !totals->kept.any &&
	    cursor < optimizer->recorded_cursor + SURVEY_RUNS)
		return 0;

	int err = volume_sync(optimizer->volume);
	if (!err)
		err = round_check_room(optimizer->volume,
				       RECORD_FREE_BYTES_MIN);
	if (!err)
		err = volume_with_meta(optimizer->volume, write_progress,
				       optimizer);
	kept_pages_clear(&totals->kept);
	optimizer->unreclaimed_bytes += totals->replaced_bytes;
	totals->replaced_bytes = 0;
	if (!err) {
		totals->saved_bytes = 0;
		optimizer->recorded_cursor = cursor;
	}
	return err;
}

/*
 * An idle volume puts up with a tenth of dead space, which would hide much of
 * the gain. The packs that the optimizer has emptied cost little to return.
 */
static void reclaim(struct optimizer *optimizer)
{
	if (optimizer->unreclaimed_bytes < RECLAIM_BYTES_MIN)
		return;
	optimizer->unreclaimed_bytes = 0;

	int more = 1;
	for (int steps = 0; more > 0 && steps < RECLAIM_STEPS_MAX; steps++)
		more = pace_step(&optimizer->pace)
			       ?: volume_reclaim_emptied(optimizer->volume);
}

static int64_t retry_delay_ns(const struct run_survey *survey, int err)
{
	int64_t young_ns = delay_ns(MAX(survey->ready_at - time(NULL), 1));

	if (err || !survey->ready_at)
		return RETRY_NS;
	return survey->has_blocked ? MIN(young_ns, RETRY_NS) : young_ns;
}

/*
 * Works on the first runs of a range, and then finishes them or puts them off.
 */
static int visit(struct optimizer *optimizer, struct run_range *range)
{
	struct run_survey survey = { .volume = optimizer->volume,
				     .db = optimizer->view.db,
				     .policies = &optimizer->policies,
				     .pace = &optimizer->pace,
				     .first_run = range->first_run,
				     .end_run = range->end_run };
	int err = MIN(run_survey_seek(&survey, range->end_run), 0);

	range->first_run = survey.first_run;
	if (!err)
		err = run_survey_make(&survey);
	if (!err && survey.ready.count)
		err = round_run(&survey, &optimizer->recent,
				&optimizer->totals);
	run_survey_release(&survey);

	/* The pages that it has replaced may make room for it to go on. */
	if (io_is_full(err) && optimizer->totals.replaced_bytes)
		return err;

	/* What stopped this round would stop the rest of the range as well. */
	if (err || survey.ready_at || survey.has_blocked)
		backlog_put_off(&optimizer->backlog, range,
				err ? range->end_run : survey.end_run,
				retry_delay_ns(&survey, err));
	else
		backlog_finish(&optimizer->backlog, range, survey.end_run);
	return err;
}

static struct run_range *due_range(struct optimizer *optimizer)
{
	struct run_range *range = backlog_next(&optimizer->backlog);

	return range && range->due_ns <= monotonic_ns() ? range : NULL;
}

static int work(struct optimizer *optimizer, struct run_range *range)
{
	struct volume *volume = optimizer->volume;
	struct volume_view *view = &optimizer->view;
	int err = view->db ? 0 : volume_view_open(volume, false, view);

	if (err) {
		backlog_put_off(&optimizer->backlog, range, range->end_run,
				RETRY_NS);
		return err;
	}
	pace_begin_step(&optimizer->pace);
	err = visit(optimizer, range);

	int record_err = record_progress(optimizer);
	bool is_last = !due_range(optimizer);
	if (is_last)
		volume_view_close(volume, view);
	if (is_last || io_is_full(err))
		reclaim(optimizer);
	pace_step(&optimizer->pace);
	return err ?: record_err;
}

/*
 * Waits until a range is due, and returns 0, or until it is time to read of a
 * commit, and returns the committed run. With neither ahead it sets no timer.
 */
static uint64_t await_event(struct optimizer *optimizer)
{
	const struct run_range *range = backlog_next(&optimizer->backlog);
	int64_t range_ns = range ? range->due_ns : INT64_MAX;
	int64_t news_ns = optimizer->news_read_ns + LISTEN_NS;
	struct pace *pace = &optimizer->pace;
	uint64_t committed_run = 0;

	pthread_mutex_lock(&pace->lock);
	while (!pace->stop) {
		int64_t now = monotonic_ns();
		int64_t wake_ns =
			optimizer->has_news ? MIN(range_ns, news_ns) : range_ns;

		if (optimizer->has_news && now >= news_ns) {
			optimizer->has_news = false;
			committed_run = optimizer->committed_run;
		}
		if (now >= wake_ns)
			break;
		optimizer->is_listening = !optimizer->has_news;
		if (wake_ns == INT64_MAX)
			pthread_cond_wait(&pace->wake, &pace->lock);
		else
			thread_wait_until(&pace->wake, &pace->lock, wake_ns);
		optimizer->is_listening = false;
	}
	pthread_mutex_unlock(&pace->lock);
	return committed_run;
}

static void *run(void *arg)
{
	struct optimizer *optimizer = arg;
	int err = 0;

	/* Nobody asked for this work, so it leaves root's space alone. */
	bounds_act_for_user(true);
	/* A volume that has become read-only stays so. */
	while (!optimizer->pace.stop && err != -EROFS) {
		uint64_t committed_run = await_event(optimizer);

		if (committed_run)
			read_news(optimizer, committed_run);

		struct run_range *range = due_range(optimizer);
		if (range && !optimizer->pace.stop)
			err = work(optimizer, range);
	}
	return NULL;
}

int optimizer_start(struct volume *volume,
		    uint64_t (*count_requests)(void *arg), void *arg,
		    struct optimizer **out)
{
	struct volume_policies policies;

	*out = NULL;
	volume_get_policies(volume, &policies);
	if (volume_store(volume)->read_only ||
	    policies.mount.age_s == POLICY_AGE_OFF)
		return 0;

	struct optimizer *optimizer = calloc(1, sizeof(*optimizer));
	if (!optimizer)
		return -ENOMEM;
	optimizer->volume = volume;
	pace_init(&optimizer->pace, count_requests, arg);
	backlog_reset(&optimizer->backlog, 1);
	volume_watch_commits(volume, note_commit, optimizer);

	int err = thread_start(&optimizer->thread, "optimize", run, optimizer);
	if (err) {
		volume_watch_commits(volume, NULL, NULL);
		free(optimizer);
		return err;
	}
	*out = optimizer;
	return 0;
}

void optimizer_stop(struct optimizer *optimizer)
{
	if (!optimizer)
		return;
	pace_stop(&optimizer->pace);
	pthread_join(optimizer->thread, NULL);
	volume_watch_commits(optimizer->volume, NULL, NULL);
	if (optimizer->view.db)
		volume_view_close(optimizer->volume, &optimizer->view);
	backlog_reset(&optimizer->backlog, 1);
	page_index_release(&optimizer->recent);
	free(optimizer);
}
