/* Removes backups, and then the data objects that no other backup needs. */
#include <stdlib.h>
#include <string.h>

#include "fs/backup/keep_rule.h"
#include "fs/backup/survey.h"

struct pruning {
	struct survey *survey;
	struct dest_lock *lock;
	bool has_condemned;
};

static int choose_named(struct survey *survey, const char *name,
			const struct dest_lock *lock)
{
	for (size_t i = 0; i < survey->count; i++) {
		if (strcmp(survey->manifests[i].name, name) != 0)
			continue;
		survey->is_removed[i] = true;
		return 0;
	}
	/*
	 * The same command may have been killed once it had removed this one.
	 */
	if (lock && dest_lock_followed_prune(lock))
		return 0;
	return manifest_not_found(&survey->dest, name);
}

static int choose_by_rule(struct survey *survey, const struct keep_rule *rule)
{
	bool *kept = calloc(survey->count + 1, sizeof(*kept));

	if (!kept)
		return -ENOMEM;
	keep_rule_apply(rule, survey->manifests, survey->count,
			survey->is_removed, kept);
	for (size_t i = 0; i < survey->count; i++)
		survey->is_removed[i] |=
			!kept[i] && !survey->manifests[i].fault;
	free(kept);
	return 0;
}

/*
 * B3: a backup that cannot be read may need any object. One that only lacks
 * objects stops a rule too, which would keep it in place of a whole one.
 */
static int mark_kept(struct survey *survey, size_t index, bool has_rule)
{
	json_t *problems = json_array();
	int err = survey_mark(survey, index, problems, NULL);
	const json_t *first = json_array_get(problems, 0);

	if (err == -EUCLEAN || (!err && first && has_rule))
		err = why_set(survey->dest.why, -EUCLEAN,
			      "nothing was removed, because %s of backup '%s'"
			      " %s; put that back, or give the backup's name to"
			      " --remove",
			      job_string(first, "object"),
			      survey->manifests[index].name,
			      job_string(first, "fault"));
	json_decref(problems);
	return err;
}

static int choose(struct survey *survey, const struct backups_request *request,
		  const struct dest_lock *lock)
{
	int err = 0;

	for (size_t i = 0; !err && i < request->remove_count; i++)
		err = choose_named(survey, request->remove[i], lock);
	if (!err && request->rule)
		err = choose_by_rule(survey, request->rule);
	for (size_t i = 0; !err && i < survey->count; i++)
		if (!survey->is_removed[i])
			err = mark_kept(survey, i, request->rule);
	return err;
}

static int remove_manifest(void *arg, size_t index, const struct dest *dest)
{
	const struct pruning *pruning = arg;

	if (!pruning->survey->is_removed[index])
		return 0;

	int err = dest_lock_confirm(pruning->lock, dest);
	return err ? err
		   : manifest_remove(dest,
				     pruning->survey->manifests[index].name);
}

static int remove_object(void *arg, size_t index, const struct dest *dest)
{
	const struct pruning *pruning = arg;
	const struct holding *holding =
		&pruning->survey->inventory.holdings[index];

	if (holding->user)
		return 0;

	int err = pruning->has_condemned
			  ? dest_lock_confirm_lately(pruning->lock, dest)
			  : dest_lock_confirm(pruning->lock, dest);
	dest->progress->done_bytes += holding->ref.size;
	return err ? err
		   : objects_remove(dest->objects, data_key(&holding->ref).text,
				    dest_call(dest));
}

/*
 * The lock is confirmed after the keys are condemned. So a backup that breaks
 * it either finds them condemned, or has stopped this prune from deleting any.
 */
static int carry_out(struct pruning *pruning, uint64_t unused_bytes)
{
	const struct survey *survey = pruning->survey;
	const struct dest *dest = &survey->dest;

	job_begin_step(dest->progress, "removing", unused_bytes);

	int err = dest_parallel(dest, survey->count, remove_manifest, pruning);
	if (!err)
		err = inventory_expire_condemned(
			dest, dest_lock_time_s(pruning->lock));
	if (err)
		return err;
	err = inventory_condemn_unused(dest, &survey->inventory,
				       dest_lock_id(pruning->lock));
	pruning->has_condemned = !err;
	/* A full DEST has no room for the list, and must still be emptied. */
	if (!err || io_is_full(err))
		err = dest_lock_confirm(pruning->lock, dest);
	if (!err)
		err = dest_parallel(dest, survey->inventory.count,
				    remove_object, pruning);
	if (!err)
		err = dest_lock_confirm(pruning->lock, dest);
	if (err)
		return err;
	dest_lock_stop_renewing(pruning->lock);
	return objects_sweep(dest->objects, dest_call(dest));
}

int survey_prune(struct survey *survey, const struct backups_request *request,
		 struct dest_lock *lock, json_t *result)
{
	json_t *removed = json_object_get(result, "removed");
	uint64_t unused_bytes = 0;
	int err = choose(survey, request, lock);

	if (err)
		return err;
	for (size_t i = 0; i < survey->inventory.count; i++)
		if (!survey->inventory.holdings[i].user)
			unused_bytes += survey->inventory.holdings[i].ref.size;
	for (size_t i = survey->count; i--;)
		if (survey->is_removed[i] &&
		    json_array_append_new(
			    removed, json_string(survey->manifests[i].name)))
			return -ENOMEM;
	json_integer_set(json_object_get(result, "freed_bytes"),
			 (json_int_t)unused_bytes);
	return lock ? carry_out(&(struct pruning){ survey, lock, false },
				unused_bytes)
		    : 0;
}
