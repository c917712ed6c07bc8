#include "fs/stats/stats.h"

#include "fs/optimize/optimize.h"
#include "fs/stats/listing.h"
#include "fs/stats/usage.h"

/*
 * These limit the daemon's memory. The first is enough for a terabyte of shared
 * pages.
 */
#define REMEMBERED_BYTES_MAX (64 * MIB)
#define ROWS_BYTES_MAX (16 * MIB)

static json_int_t number(uint64_t value)
{
	return (json_int_t)MIN(value, (uint64_t)INT64_MAX);
}

/*
 * Adds the members of `more` to `object`, and frees `more`. If either is NULL
 * or memory runs out, it frees both and returns NULL.
 */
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

json_t *stats_feature_names(uint64_t features)
{
	json_t *names = json_array();

	for (size_t row = 0; row < encoding_count; row++)
		if (encodings[row].feature & features)
			json_array_append_new(names,
					      json_string(encodings[row].name));
	return names;
}

static json_t *describe_store(struct job *job,
			      const struct volume_status *status)
{
	static const char *const copy_states[] = {
		[COPY_CURRENT] = "current",
		[COPY_DISCARDED] = "discarded",
		[COPY_STALE] = "stale",
	};

	const struct store *store = volume_store(job->volume);
	const struct store_identity *identity = &store->label.identity;
	const char *copy =
		store->pack_source ? "none" : copy_states[status->copy];

	return json_pack(
		"{sI so sI sI sI sI ss}", "format", number(identity->version),
		"features", stats_feature_names(identity->incompatible),
		"dead_bytes", number(status->dead_bytes), "metadata_bytes",
		number(status->metadata_bytes), "reserve_bytes",
		number(status->reserve_bytes), "lacking_bytes",
		number(status->lacking_bytes), "metadata_copy", copy);
}

/*
 * If the table of packs is damaged this returns an empty object, so that the
 * other figures are still shown.
 */
static json_t *describe_links(struct job *job)
{
	struct linked_space linked;

	if (volume_get_linked_space(job->volume, &linked))
		return json_object();
	return json_pack("{sI sI}", "linked_bytes", number(linked.bytes),
			 "linked_dead_bytes", number(linked.dead_bytes));
}

/* Returns an empty object for damaged tables, and for a mounted backup. */
static json_t *describe_optimizer(struct job *job,
				  const struct volume_status *status)
{
	struct optimizer_status optimizer;

	if (volume_store(job->volume)->pack_source ||
	    optimizer_get_status(job->volume, &status->counters, &optimizer))
		return json_object();
	return json_pack("{s{so? sI sI}}", "optimizer", "age_seconds",
			 optimizer.age_s ? json_integer(optimizer.age_s) : NULL,
			 "waiting_bytes", number(optimizer.waiting_bytes),
			 "saved_bytes", number(optimizer.saved_bytes));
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
	if (whole) {
		result = merge(result, describe_store(job, &status));
		result = merge(result, describe_links(job));
		result = merge(result, describe_optimizer(job, &status));
	}
	if (job->mounted)
		result = merge(result, describe_mount(job, &status));
	return result;
}

/* Takes `list`. */
static void add_list(struct job *job, const char *key, json_t *list,
		     bool is_wanted)
{
	if (is_wanted)
		job->result = merge(job->result, json_pack("{sO}", key, list));
	json_decref(list);
}

static int run(struct job *job)
{
	bool whole = job->ino == ROOT_INO && job->caller.trusted;
	json_int_t depth = 0, wanted = 0;
	int by_owner = false;

	if (json_unpack(job->request, "{s?I s?I s?b}", "depth", &depth,
			"largest", &wanted, "owners", &by_owner) ||
	    depth < 0 || depth > USAGE_DEPTH_MAX || wanted < 0 ||
	    wanted > LARGEST_FILES_MAX)
		return -EINVAL;

	/*
	 * A failure is ignored, because the figures of the last commit and the
	 * state of the mount are still useful.
	 */
	if (job->mounted)
		volume_sync(job->volume);

	struct listing listing = { .job = job };
	struct owners owners = { 0 };
	struct largest largest = { .wanted = wanted };
	struct usage_scan scan = {
		.depth = depth,
		.remembered_bytes_max =
			job->mounted ? REMEMBERED_BYTES_MAX : SIZE_MAX,
		.visit = listing_add,
		.arg = &listing,
		.owners = by_owner ? &owners : NULL,
		.largest = wanted ? &largest : NULL,
	};
	bool needs_scan = !whole || depth || by_owner || wanted;
	int err = needs_scan ? usage_scan(job, &scan) : 0;

	job->result = err ? NULL : describe(job, &scan, whole);
	add_list(job, "lines", listing_finish(&listing),
		 json_object_get(job->request, "depth"));
	add_list(job, "owners", owners_finish(&owners), by_owner);
	add_list(job, "largest", largest_finish(&largest), wanted);
	/* The command of an earlier release cannot make the rows itself. */
	if (!err && !json_is_true(json_object_get(job->request, "lines")))
		err = listing_expand(job->result, ROWS_BYTES_MAX, &job->why);
	return err;
}

const struct job_kind job_stats = { .name = "stats",
				    .run = run,
				    .any_user = true };
