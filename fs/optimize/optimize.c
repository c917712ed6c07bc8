#include "fs/optimize/optimize.h"

#include <stdlib.h>
#include <string.h>

#include "fs/optimize/dedup.h"
#include "fs/optimize/recompress.h"

struct outcome {
	struct volume_status before, after;
	struct linked_space linked; /* after */
	struct dedup_totals dedup;
	struct recompress_totals recompress;
};

static int read_excludes(const json_t *array, struct selection_rules *rules)
{
	rules->excludes = calloc(json_array_size(array) + 1, sizeof(char *));
	if (!rules->excludes)
		return -ENOMEM;
	while (rules->exclude_count < json_array_size(array)) {
		char *pattern = job_unpack_bytes(
			json_array_get(array, rules->exclude_count));

		if (!pattern)
			return -EINVAL;
		rules->excludes[rules->exclude_count++] = pattern;
	}
	return 0;
}

static int select_files(struct selection *selection)
{
	struct selection_rules rules = { 0 };
	json_int_t older_than_s = 0;
	json_t *excludes = NULL;

	if (json_unpack(selection->job->request, "{s?I s?o}", "older_than_s",
			&older_than_s, "excludes", &excludes) ||
	    older_than_s < 0)
		return -EINVAL;
	rules.older_than_s = older_than_s;
	job_begin_step(&selection->job->progress, "listing", 0);

	int err = read_excludes(excludes, &rules);
	if (!err)
		err = selection_make(selection, &rules);
	for (size_t i = 0; i < rules.exclude_count; i++)
		free(rules.excludes[i]);
	free(rules.excludes);
	return err;
}

/*
 * Returns enough steps to reclaim what is dead now. The steps are bounded
 * because writers may keep making more dead space.
 */
static uint64_t count_reclaim_steps(const struct volume_status *status)
{
	return 32 + status->counters.of[COUNTER_PACK_BYTES] / (PACK_BYTES / 8) +
	       status->metadata_bytes / MIB;
}

static int reclaim(struct job *job, bool even_linked)
{
	struct volume_status status;
	int more = 1;

	volume_get_status(job->volume, &status);

	uint64_t total_bytes = status.dead_bytes;
	job_begin_step(&job->progress, "reclaiming", total_bytes);
	for (uint64_t steps = count_reclaim_steps(&status); more > 0 && steps;
	     steps--) {
		more = job_reclaim(job, even_linked);
		volume_get_status(job->volume, &status);
		job->progress.done_bytes =
			total_bytes - MIN(total_bytes, status.dead_bytes);
	}
	return MIN(more, 0);
}

static json_int_t taken_bytes(const struct volume_status *status)
{
	return status->stored_bytes + status->dead_bytes;
}

/* Reclaim may find dead bytes that an earlier release counted as live. */
static json_int_t reclaimed_bytes(const struct outcome *outcome)
{
	json_int_t counted = (json_int_t)outcome->before.dead_bytes -
			     (json_int_t)outcome->after.dead_bytes;
	json_int_t unexplained = taken_bytes(&outcome->before) -
				 taken_bytes(&outcome->after) -
				 (json_int_t)outcome->dedup.saved_bytes -
				 outcome->recompress.saved_bytes;

	return MAX(MAX(counted, unexplained), 0LL);
}

static json_t *describe_linked(const struct linked_pages *pages,
			       const struct linked_space *space)
{
	return json_pack("{sI sI sI}", "pages",
			 (json_int_t)pages->skipped_pages, "stored_bytes",
			 (json_int_t)pages->skipped_bytes, "dead_bytes",
			 (json_int_t)space->dead_bytes);
}

static json_t *describe(const struct selection *selection,
			const struct outcome *outcome)
{
	return json_pack(
		"{sI sI sI sI sI sI sI s{sI sI sI} so}", "files",
		(json_int_t)selection->chosen_files, "skipped_files",
		(json_int_t)selection->left_out_files, "shared_pages",
		(json_int_t)outcome->dedup.pages, "rewritten_pages",
		(json_int_t)outcome->recompress.pages, "damaged_pages",
		(json_int_t)outcome->recompress.damaged_pages, "before_bytes",
		taken_bytes(&outcome->before), "after_bytes",
		taken_bytes(&outcome->after), "saved_bytes", "sharing",
		(json_int_t)outcome->dedup.saved_bytes, "compressing",
		(json_int_t)outcome->recompress.saved_bytes, "reclaiming",
		reclaimed_bytes(outcome), "skipped_linked",
		describe_linked(&selection->linked, &outcome->linked));
}

static int optimize(struct selection *selection)
{
	struct job *job = selection->job;
	struct outcome outcome = { 0 };
	int err = select_files(selection);

	volume_get_status(job->volume, &outcome.before);
	if (!err)
		err = dedup_run(selection, DEDUP_INDEX_PAGES, &outcome.dedup);
	if (!err)
		err = recompress_run(selection, &outcome.recompress);
	if (!err)
		err = reclaim(job, selection->linked.rewrite);
	if (!err)
		err = volume_get_linked_space(job->volume, &outcome.linked);
	volume_get_status(job->volume, &outcome.after);
	if (!err)
		job->result = describe(selection, &outcome);
	return err;
}

static int explain(struct job *job, int err)
{
	if (err == -EINTR)
		return why_set(&job->why, err,
			       "interrupted; what is done is kept, and the next"
			       " optimize goes on from there");
	if (io_is_full(err))
		return why_set(&job->why, err,
			       "optimize stopped: %s; what is done is kept, so"
			       " free a little space and run it again",
			       strerror(-err));
	return err;
}

static int run(struct job *job)
{
	json_int_t level = LEVEL_BY_POLICY;
	struct volume_view view;
	int rewrite_linked = false;

	if (json_unpack(job->request, "{s?I s?b}", "level", &level,
			"rewrite_linked", &rewrite_linked) ||
	    level < LEVEL_BY_POLICY || level > LEVEL_MAX)
		return -EINVAL;

	int err = volume_sync(job->volume);
	if (!err)
		err = volume_view_open(job->volume, false, &view);
	if (err)
		return explain(job, err);

	struct selection selection = { .job = job,
				       .db = view.db,
				       .level = (int)level,
				       .linked.rewrite = rewrite_linked };
	volume_get_policies(job->volume, &selection.policies);
	err = optimize(&selection);
	selection_release(&selection);
	volume_view_close(job->volume, &view);
	return explain(job, err);
}

const struct job_kind job_optimize = { .name = "optimize",
				       .run = run,
				       .writes = true };
