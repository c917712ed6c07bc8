/* The status job: the facts about an open volume. */
#include "fs/status/status.h"

#include <string.h>

#include "fs/files/files.h"
#include "fs/optimize/optimize.h"
#include "fs/status/naming.h"
#include "fs/store/packs.h"

/*
 * A mount's recorder goes on looking for the paths that are not found by then.
 */
#define SEARCH_NS SECOND_NS

/* On a slow host, the packs that are not reached by then are left to verify. */
#define PACKS_NS (2 * SECOND_NS)

/* Takes `more`, which is NULL without memory. */
static int add(struct job *job, json_t *more)
{
	return json_object_update_new(job->result, more) ? -ENOMEM : 0;
}

static int clear_errors(struct job *job)
{
	struct health_log *log = volume_health_log(job->volume);

	if (!job->caller.trusted)
		return why_set(&job->why, -EPERM,
			       "permission denied: only the store's owner and"
			       " root may clear its errors");
	if (!health_log_is_writable(log))
		return why_set(&job->why, -EROFS,
			       "a read-only mount changes nothing in its store;"
			       " unmount it to clear the errors");

	int err =
		health_log_add(log, &(struct health_record){ .clears = true });
	return err ? why_set(&job->why, err, "cannot clear the errors: %s",
			     strerror(-err))
		   : 0;
}

static void hide_from_caller(const struct job *job,
			     struct health_record *record)
{
	size_t shown = 0;

	for (size_t i = 0; i < record->error_count; i++) {
		const char *path = health_path(record, &record->errors[i]);

		if (path && naming_is_visible(job, path))
			record->errors[shown++] = record->errors[i];
		else
			record->unlisted += record->errors[i].count;
	}
	record->error_count = shown;
}

static int add_record(struct job *job)
{
	_Atomic int64_t deadline_ns = monotonic_ns() + SEARCH_NS;
	struct health_record record;
	int err = health_log_read(volume_health_log(job->volume), &record);

	if (err)
		return why_set(&job->why, err,
			       "cannot read the store's file " HEALTH_FILE
			       ": %s",
			       strerror(-err));
	naming_find_paths(job->volume, &record, &deadline_ns);
	if (!job->caller.trusted)
		hide_from_caller(job, &record);
	err = add(job, status_describe_record(&record));
	if (!job->caller.trusted) {
		json_object_del(job->result, "last_verify");
		json_object_del(job->result, "last_backup");
	}
	return err;
}

static int add_space(struct job *job)
{
	struct statvfs space;

	return volume_statfs(job->volume, &space)
		       ?: add(job, status_describe_space(&space));
}

static int add_savings(struct job *job, const struct volume_status *status)
{
	const uint64_t *counters = status->counters.of;
	json_int_t plain = (json_int_t)MIN(counters[COUNTER_LOGICAL_BYTES],
					   (uint64_t)INT64_MAX);
	uint64_t used_bytes = status->stored_bytes + status->dead_bytes +
			      status->metadata_bytes;
	json_int_t used = (json_int_t)used_bytes;

	/* clang-format off */
	return add(job, json_pack("{sI sI sI sI sI}",
		"files", (json_int_t)counters[COUNTER_FILES],
		"logical_bytes", plain,
		"used_bytes", used,
		"saved_bytes", plain > used ? plain - used : 0,
		"lacking_bytes", (json_int_t)status->lacking_bytes));
	/* clang-format on */
}

static int add_encoder(struct job *job, const struct volume_status *status)
{
	struct volume_policies policies;

	volume_get_policies(job->volume, &policies);

	struct policy_text codec =
		policy_format_setting(&policies.base, POLICY_CODEC);
	return add(job,
		   json_pack("{s{ss ss?}}", "encoder", "codec",
			     codec.text[0] ? codec.text : "auto", "device",
			     job->mounted ? accel_name(status->codec.encoder)
					  : NULL));
}

/* Damaged tables leave this out, so that the rest is still shown. */
static int add_optimizer(struct job *job, const struct volume_status *status)
{
	struct optimizer_status optimizer;

	if (optimizer_get_status(job->volume, &status->counters, &optimizer))
		return 0;
	return add(job, json_pack("{s{sb sI}}", "optimizer", "on",
				  optimizer.age_s != 0, "waiting_bytes",
				  (json_int_t)optimizer.waiting_bytes));
}

static bool lacks_bytes(const struct store *store, const struct meta_pack *pack)
{
	struct stat status;

	if (!pack->live_bytes)
		return false;
	if (store->packs_fd < 0)
		return true;
	if (fstatat(store->packs_fd, pack_name(pack->id).text, &status, 0))
		return errno == ENOENT;
	return (uint64_t)status.st_size < pack->bytes;
}

/* Damaged tables end the count early, so that the rest is still shown. */
static int add_missing_packs(struct job *job)
{
	const struct store *store = volume_store(job->volume);
	int64_t deadline_ns = monotonic_ns() + PACKS_NS;
	struct meta_pack pack = { 0 }, now;
	struct volume_view view;
	json_int_t count = 0;

	if (volume_view_open(job->volume, false, &view))
		return 0;
	while (monotonic_ns() < deadline_ns &&
	       meta_pack_list(view.db, pack.id, &pack, 1) > 0)
		/*
		 * Reclaim may have emptied and deleted it since it was listed.
		 */
		count += lacks_bytes(store, &pack) &&
			 !meta_pack_get(view.db, pack.id, &now) &&
			 now.live_bytes;
	volume_view_close(job->volume, &view);
	return add(job, json_pack("{sI}", "missing_packs", count));
}

static const char *state_of(const struct job *job,
			    const struct volume_status *status)
{
	const struct store *store = volume_store(job->volume);

	if (!job->mounted)
		return STATE_UNMOUNTED;
	if (status->latched)
		return STATE_FAILED;
	if (store->pack_source)
		return STATE_BACKUP;
	return store->read_only ? STATE_READ_ONLY : STATE_READ_WRITE;
}

static int run(struct job *job)
{
	bool is_store = !volume_store(job->volume)->pack_source;
	struct volume_status status;
	int err = json_is_true(json_object_get(job->request, "clear"))
			  ? clear_errors(job)
			  : 0;

	if (err)
		return err;

	/* The figures then have every write that has returned. */
	bool is_stuck = job->mounted && io_is_full(volume_sync(job->volume));
	volume_get_status(job->volume, &status);
	job->result = json_pack("{ss sb}", "state", state_of(job, &status),
				"commits_wait_for_space", is_stuck);
	if (job->caller.trusted)
		err = add_savings(job, &status);
	if (!err && job->caller.trusted && is_store)
		err = add_encoder(job, &status) ?: add_optimizer(job, &status);
	if (!err && is_store)
		err = add_space(job) ?: add_missing_packs(job);
	return err ?: add_record(job);
}

const struct job_kind job_status = { .name = "status",
				     .run = run,
				     .any_user = true };
