#include "fs/optimize/run_survey.h"

#include <stdlib.h>

#include "base/crc.h"
#include "fs/optimize/linked_packs.h"
#include "fs/optimize/optimize.h"
#include "meta/search.h"

enum { EXTENTS_AT_ONCE = 32, ROWS_PER_STEP = 512 };

/*
 * `stats` must answer at once. It looks for runs at no more than so many
 * places, surveys a few of those that have any, and takes the rest to be alike.
 */
enum { STATUS_SEEKS_MAX = 1024, STATUS_SURVEYS_MAX = 8 };

/*
 * A file counts as overwritten in place from this many pages on, and from this
 * share of its size. Many programs go back once or twice to fill in a header.
 */
enum { IN_PLACE_PAGES_MIN = 4, IN_PLACE_ONE_PAGE_IN = 1024 };

/* What one file says about the pages that it maps. */
struct file_rule {
	uint64_t ino, end_page;
	enum { FILE_GONE, FILE_UNNAMED, FILE_LEFT_ALONE, FILE_WANTED } kind;
	int level;
	time_t ready_at;
};

/* What all the files that map one stored page say. */
struct page_rule {
	struct ready_page ready; /* its level is 0 if no file wants it */
	time_t ready_at;
	bool is_left_alone;
};

struct scan {
	struct run_survey *survey;
	time_t now;
	unsigned rows;
	struct file_rule file; /* the last one that was looked up */
	struct linked_pages linked;
};

static bool is_overwritten_in_place(const struct meta_inode *inode)
{
	return inode->overwritten_pages >=
	       MAX(inode->pages / IN_PLACE_ONE_PAGE_IN,
		   (uint64_t)IN_PLACE_PAGES_MIN);
}

static int load_file(struct scan *scan, uint64_t ino)
{
	struct file_rule *file = &scan->file;
	struct meta_inode inode;

	if (file->ino == ino)
		return 0;
	*file = (struct file_rule){ .ino = ino, .kind = FILE_GONE };

	int err = meta_inode_get(scan->survey->db, ino, &inode);
	if (err)
		return err == -ENOENT ? 0 : err;

	struct policy policy =
		policy_of_inode(&inode, &scan->survey->policies->base);
	meta_inode_release(&inode);
	file->end_page = howmany(inode.size, PAGE_BYTES);
	file->level = policy_optimize_level(&policy);
	/* The extra second stands for the nanoseconds of ctime. */
	file->ready_at =
		MIN(inode.ctime.tv_sec, INT64_MAX / 2) + policy.age_s + 1;
	if (!inode.nlink)
		file->kind = FILE_UNNAMED;
	else if (policy.age_s <= 0 || policy.solid == POLICY_SOLID_NEVER ||
		 is_overwritten_in_place(&inode))
		file->kind = FILE_LEFT_ALONE;
	else
		file->kind = FILE_WANTED;
	return 0;
}

static int count_row(struct scan *scan)
{
	struct pace *pace = scan->survey->pace;

	return pace && ++scan->rows % ROWS_PER_STEP == 0 ? pace_step(pace) : 0;
}

static int add_extent(struct scan *scan, const struct meta_extent *extent,
		      struct page_rule *rules)
{
	const struct file_rule *file = &scan->file;
	int err = load_file(scan, extent->ino);

	if (err)
		return err;
	/*
	 * It is being deleted, unless it is an O_TMPFILE that gets a name yet.
	 */
	scan->survey->has_blocked |= file->kind == FILE_UNNAMED;
	for (unsigned i = 0; i < extent->count; i++) {
		struct page_rule *rule = &rules[extent->index + i];

		rule->is_left_alone |= file->kind == FILE_LEFT_ALONE;
		if (file->kind != FILE_WANTED ||
		    extent->page + i >= file->end_page)
			continue;
		rule->ready_at = MAX(rule->ready_at, file->ready_at);
		if (file->level <= rule->ready.level)
			continue;
		rule->ready.level = file->level;
		rule->ready.page.slot =
			(struct page_slot){ file->ino, extent->page + i };
		rule->ready.is_in_large_file = file->end_page >= SEGMENT_PAGES;
	}
	return count_row(scan);
}

static int add_extents(struct scan *scan, uint64_t run, struct page_rule *rules)
{
	struct meta_extent extents[EXTENTS_AT_ONCE], last = { .run = run };
	int count = EXTENTS_AT_ONCE, err = 0;

	while (!err && count == EXTENTS_AT_ONCE) {
		count = meta_extent_list_of_run(scan->survey->db, &last,
						extents, EXTENTS_AT_ONCE);
		err = MIN(count, 0);
		for (int i = 0; !err && i < count; i++) {
			last = extents[i];
			err = add_extent(scan, &last, rules);
		}
	}
	return err;
}

static int add_page(struct scan *scan, const struct page_rule *rule)
{
	struct run_survey *survey = scan->survey;
	int linked = linked_skip(&scan->linked, survey->volume, survey->db,
				 &rule->ready.page);

	survey->has_blocked |= linked > 0;
	if (linked)
		return MIN(linked, 0);
	survey->waiting_bytes += rule->ready.page.info.encoded_bytes;
	if (rule->ready_at > scan->now) {
		if (!survey->ready_at || rule->ready_at < survey->ready_at)
			survey->ready_at = rule->ready_at;
		return 0;
	}
	return survey->pace ? array_add(&survey->ready, &rule->ready,
					sizeof(rule->ready))
			    : 0;
}

static int add_run(struct scan *scan, const struct meta_run *run)
{
	struct page_rule rules[RUN_PAGES] = { 0 };
	int err = add_extents(scan, run->id, rules);

	for (unsigned i = 0; !err && i < run->count; i++) {
		struct page_rule *rule = &rules[i];

		if (rule->is_left_alone || rule->ready.level <= run->effort ||
		    run->pages[i].codec == CODEC_ZERO)
			continue;
		rule->ready.page =
			mapped_page_of(run, i, rule->ready.page.slot);
		err = add_page(scan, rule);
	}
	return err;
}

/* Inode numbers follow the order of creation, so neighbours stay together. */
static int compare_ready(const void *left, const void *right)
{
	const struct ready_page *a = left, *b = right;

	if (a->level != b->level)
		return a->level - b->level;
	if (a->page.slot.ino != b->page.slot.ino)
		return a->page.slot.ino < b->page.slot.ino ? -1 : 1;
	return (a->page.slot.page > b->page.slot.page) -
	       (a->page.slot.page < b->page.slot.page);
}

static int add_runs(struct scan *scan)
{
	const struct run_survey *survey = scan->survey;

	for (uint64_t id = survey->first_run; id < survey->end_run; id++) {
		struct meta_run run;
		int err = meta_run_get(survey->db, id, &run);

		if (!err)
			err = add_run(scan, &run);
		/*
		 * A damaged row is for verify, and must not hold up the rest.
		 */
		if (err && err != -ENOENT && err != -EIO)
			return err;
	}
	return 0;
}

int run_survey_make(struct run_survey *survey)
{
	struct scan scan = { .survey = survey, .now = time(NULL) };

	survey->ready.count = 0;
	survey->waiting_bytes = 0;
	survey->ready_at = 0;
	survey->has_blocked = false;

	int err = add_runs(&scan);
	linked_release(&scan.linked);
	if (!err && survey->ready.count)
		qsort(survey->ready.items, survey->ready.count,
		      sizeof(struct ready_page), compare_ready);
	return err;
}

void run_survey_release(struct run_survey *survey)
{
	free(survey->ready.items);
	survey->ready = (struct array){ 0 };
}

int run_survey_seek(struct run_survey *survey, uint64_t limit)
{
	struct meta_run run;
	int err = meta_run_next(survey->db, survey->first_run - 1, &run);

	if (err && err != -ENOENT && err != -EIO)
		return err;
	if (err != -EIO)
		survey->first_run = err ? limit : MIN(run.id, limit);
	survey->end_run = MIN(survey->first_run + SURVEY_RUNS, limit);
	return survey->first_run < limit;
}

bool run_survey_is_wanted(const struct volume_policies *policies)
{
	return policies->mount.age_s != POLICY_AGE_OFF &&
	       (policies->base.age_s > 0 || policies->changes);
}

uint64_t run_survey_policy_key(const struct volume_policies *policies)
{
	const uint64_t facts[] = { policies->changes, policies->base.age_s > 0,
				   policy_optimize_level(&policies->base),
				   policies->base.solid };

	return crc32c(0, facts, sizeof(facts));
}

uint64_t run_survey_cursor(const struct volume_policies *policies,
			   const struct meta_counters *counters)
{
	uint64_t run = counters->of[COUNTER_OPTIMIZER_RUN];

	if (counters->of[COUNTER_OPTIMIZER_KEY] !=
		    run_survey_policy_key(policies) ||
	    !run || run > counters->of[COUNTER_NEXT_RUN])
		return 1;
	return run;
}

/* Adds to `starts` the first run of each `stride` ids that hold any. */
static int list_starts(struct run_survey *survey, uint64_t limit,
		       uint64_t stride, struct array *starts)
{
	int found;

	while ((found = run_survey_seek(survey, limit)) > 0) {
		if (array_add(starts, &survey->first_run, sizeof(uint64_t)))
			return -ENOMEM;
		survey->first_run += stride;
	}
	return found;
}

static int measure(struct run_survey *survey, uint64_t limit,
		   uint64_t *bytes_out)
{
	struct array starts = { 0 };
	uint64_t stride = MAX((limit - survey->first_run) / STATUS_SEEKS_MAX,
			      (uint64_t)SURVEY_RUNS);
	int err = list_starts(survey, limit, stride, &starts);
	size_t samples = MIN(starts.count, (size_t)STATUS_SURVEYS_MAX);
	uint64_t bytes = 0;

	for (size_t i = 0; !err && i < samples; i++) {
		size_t at = (2 * i + 1) * starts.count / (2 * samples);

		survey->first_run = ((uint64_t *)starts.items)[at];
		survey->end_run = MIN(survey->first_run + SURVEY_RUNS, limit);
		err = run_survey_make(survey);
		bytes += survey->waiting_bytes * stride / SURVEY_RUNS;
	}
	*bytes_out = samples ? bytes * starts.count / samples : 0;
	free(starts.items);
	return err;
}

int optimizer_get_status(struct volume *volume,
			 const struct meta_counters *counters,
			 struct optimizer_status *out)
{
	struct volume_policies policies;
	struct volume_view view;

	volume_get_policies(volume, &policies);
	*out = (struct optimizer_status){
		.age_s = MAX(policies.base.age_s, 0),
		.saved_bytes = counters->of[COUNTER_OPTIMIZER_SAVED],
	};
	if (!run_survey_is_wanted(&policies))
		return 0;

	int err = volume_view_open(volume, false, &view);
	if (err)
		return err;

	struct run_survey survey = { .volume = volume,
				     .db = view.db,
				     .policies = &policies,
				     .first_run = run_survey_cursor(&policies,
								    counters) };
	err = measure(&survey, counters->of[COUNTER_NEXT_RUN],
		      &out->waiting_bytes);
	volume_view_close(volume, &view);
	return err;
}
