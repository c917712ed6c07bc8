/*
 * The stats job. Request: `depth`. Result: docs/stats.md.
 *
 * Other users get sums of what they may read and nothing else: not the store's
 * figures, nor whether a page is shared, which tells of somebody else's file.
 */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "fs/admin/usage.h"

enum { DIRECTORIES_MAX = 100000 };

struct listing {
	struct job *job;
	struct array rows; /* of json_t * */
};

static json_int_t number(uint64_t value)
{
	return (json_int_t)MIN(value, (uint64_t)INT64_MAX);
}

/* Takes `more`. Frees `object` and returns NULL if either lacks memory. */
static json_t *merge(json_t *object, json_t *more)
{
	if (!json_object_update_new(object, more))
		return object;
	json_decref(object);
	return NULL;
}

static json_t *describe_sums(const struct job *job,
			     const struct meta_counters *sums)
{
	uint64_t stored_bytes = meta_stored_bytes(sums);
	uint64_t shared_bytes = sums->of[COUNTER_SHARED_BYTES];
	json_t *object = json_pack(
		"{sI sI sI}", "files", number(sums->of[COUNTER_FILES]),
		"logical_bytes", number(sums->of[COUNTER_LOGICAL_BYTES]),
		"stored_bytes", number(stored_bytes));

	if (!job->caller.trusted)
		return object;
	return merge(object, json_pack("{sI sI}", "shared_bytes",
				       number(shared_bytes), "exclusive_bytes",
				       number(stored_bytes - shared_bytes)));
}

static json_t *by_codec(const uint64_t *counts)
{
	json_t *object = json_object();

	for (int codec = 0; codec < CODEC_COUNT; codec++)
		object = merge(object, json_pack("{sI}", codec_name(codec),
						 number(counts[codec])));
	return object;
}

static json_t *by_device(const uint64_t *counts)
{
	json_t *object = json_object();

	for (int kind = 0; kind < ACCEL_COUNT; kind++)
		object = merge(object, json_pack("{sI}", accel_name(kind),
						 number(counts[kind])));
	return object;
}

static json_t *describe_store(struct job *job,
			      const struct volume_status *status)
{
	return json_pack(
		"{sI sI sI sI}", "format",
		number(volume_store(job->volume)->label.identity.version),
		"dead_bytes", number(status->dead_bytes), "metadata_bytes",
		number(status->metadata_bytes), "reserve_bytes",
		number(status->reserve_bytes));
}

/* Nothing if the table of packs is damaged: the other figures still matter. */
static json_t *describe_links(struct job *job)
{
	struct linked_space linked;

	if (volume_get_linked_space(job->volume, &linked))
		return json_object();
	return json_pack("{sI sI}", "linked_bytes", number(linked.bytes),
			 "linked_dead_bytes", number(linked.dead_bytes));
}

static json_t *describe_mount(struct job *job,
			      const struct volume_status *status)
{
	const char *state = volume_store(job->volume)->read_only ? "read-only"
								 : "read-write";

	return json_pack("{ss sI so so}", "state",
			 status->latched ? "failed" : state, "errors",
			 number(status->errors), "encoded_by",
			 by_device(status->codec.encoded), "decoded_by",
			 by_device(status->codec.decoded));
}

static int list_directory(void *arg, const char *path,
			  const struct meta_counters *sums)
{
	struct listing *listing = arg;

	if (listing->rows.count == DIRECTORIES_MAX)
		return why_set(&listing->job->why, -E2BIG,
			       "that would list over %d directories; choose a"
			       " smaller --depth or a subdirectory",
			       DIRECTORIES_MAX);

	json_t *row = merge(json_pack("{so}", "path", job_text(path)),
			    describe_sums(listing->job, sums));
	int err = row ? array_add(&listing->rows, &row, sizeof(json_t *))
		      : -ENOMEM;
	if (err)
		json_decref(row);
	return err;
}

static int largest_first(const void *left, const void *right)
{
	const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
	json_int_t a_bytes = job_number(a, "stored_bytes");
	json_int_t b_bytes = job_number(b, "stored_bytes");

	if (a_bytes != b_bytes)
		return a_bytes > b_bytes ? -1 : 1;
	return strcmp(job_string(a, "path"), job_string(b, "path"));
}

/* Takes the rows. */
static json_t *sort_rows(struct array *rows)
{
	json_t *sorted = json_array(), **items = rows->items;
	int failed = 0;

	if (items)
		qsort(items, rows->count, sizeof(json_t *), largest_first);
	for (size_t i = 0; items && i < rows->count; i++)
		failed |= json_array_append_new(sorted, items[i]);
	free(items);
	if (!failed)
		return sorted;
	json_decref(sorted);
	return NULL;
}

static json_t *describe(struct job *job, const struct usage_scan *scan,
			bool whole)
{
	struct volume_status status;

	volume_get_status(job->volume, &status);

	const struct meta_counters *sums =
		whole ? &status.counters : &scan->sums;
	json_t *result = merge(describe_sums(job, sums),
			       json_pack("{so so}", "pages",
					 by_codec(&sums->of[COUNTER_PAGES]),
					 "stored_bytes_by_codec",
					 by_codec(&sums->of[COUNTER_BYTES])));

	if (!job->caller.trusted)
		return merge(result, json_pack("{sI}", "unreadable",
					       number(scan->unreadable)));
	if (whole)
		result = merge(merge(result, describe_store(job, &status)),
			       describe_links(job));
	if (job->mounted)
		result = merge(result, describe_mount(job, &status));
	return result;
}

static int run(struct job *job)
{
	bool whole = job->ino == ROOT_INO && job->caller.trusted;
	json_int_t depth = 0;

	if (json_unpack(job->request, "{s?I}", "depth", &depth) || depth < 0 ||
	    depth > USAGE_DEPTH_MAX)
		return -EINVAL;

	/* If this fails, the last commit and the state still matter. */
	if (job->mounted)
		volume_sync(job->volume);

	struct listing listing = { .job = job };
	struct usage_scan scan = { .depth = depth,
				   .visit = list_directory,
				   .arg = &listing };
	int err = whole && !depth ? 0 : usage_scan(job, &scan);
	json_t *directories = sort_rows(&listing.rows);

	if (!err)
		job->result = describe(job, &scan, whole);
	if (!err && json_object_get(job->request, "depth"))
		job->result =
			merge(job->result,
			      json_pack("{sO}", "directories", directories));
	json_decref(directories);
	return err;
}

const struct job_kind job_stats = { .name = "stats",
				    .run = run,
				    .any_user = true };
