/* The `backups` command: prunes, checks and lists what DEST holds. */
#include <stdlib.h>

#include "fs/backup/survey.h"
#include "fs/backup/view_state.h"

static int mark_all(struct survey *survey)
{
	json_t *problems = json_array();
	int err = 0;

	for (size_t i = 0; (!err || err == -EUCLEAN) && i < survey->count; i++)
		if (!survey->is_removed[i])
			err = survey_mark(survey, i, problems, NULL);
	json_decref(problems);
	return err == -EUCLEAN ? 0 : err;
}

static int add_entry(struct survey *survey, size_t index, bool names_files,
		     json_t *list)
{
	const struct manifest *manifest = &survey->manifests[index];
	json_t *entry = manifest->fault
				? json_pack("{ss}", "name", manifest->name)
				: manifest_describe(manifest);
	struct array bad_packs = { 0 };

	if (json_array_append_new(list, entry) ||
	    json_object_update_new(entry,
				   json_pack("{si s[] s[]}", "unique_bytes", 0,
					     "problems", "damaged")))
		return -ENOMEM;

	int err = survey_mark(survey, index, json_object_get(entry, "problems"),
			      &bad_packs);
	if (!err && names_files && bad_packs.count)
		err = view_name_damage(&survey->dest, manifest, &bad_packs,
				       json_object_get(entry, "damaged"));
	free(bad_packs.items);
	return err == -EUCLEAN ? 0 : err;
}

static void add_to(json_t *object, const char *key, uint64_t amount)
{
	json_integer_set(json_object_get(object, key),
			 job_number(object, key) + (json_int_t)amount);
}

/* The oldest comes first. */
static int list(struct survey *survey, bool names_files, json_t *result)
{
	json_t *backups = json_object_get(result, "backups");
	size_t *places = calloc(survey->count + 1, sizeof(*places));
	int err = places ? 0 : -ENOMEM;

	for (size_t i = survey->count; !err && i--;) {
		places[i] = json_array_size(backups);
		if (!survey->is_removed[i])
			err = add_entry(survey, i, names_files, backups);
	}
	for (size_t i = 0; !err && i < survey->inventory.count; i++) {
		const struct holding *holding = &survey->inventory.holdings[i];

		if (holding->user)
			add_to(result, "stored_bytes", holding->ref.size);
		else if (!job_number(result, "freed_bytes"))
			add_to(result, "unused_bytes", holding->ref.size);
		if (holding->user && !holding->is_shared)
			add_to(json_array_get(backups,
					      places[holding->user - 1]),
			       "unique_bytes", holding->ref.size);
	}
	free(places);
	return err;
}

static int survey_and_prune(struct survey *survey,
			    const struct backups_request *request,
			    json_t *result)
{
	bool prunes = request->rule || request->remove_count;
	struct dest_lock *lock = NULL;
	int is_marked = dest_check_format(&survey->dest);
	int err = MIN(is_marked, 0);

	if (is_marked > 0 && prunes && !request->dry_run)
		err = dest_lock_take(&survey->dest, LOCK_TO_REMOVE, &lock);
	if (!err)
		err = survey_take(survey);
	if (!err && prunes)
		err = survey_prune(survey, request, lock, result);
	dest_lock_release(lock);
	return err;
}

static int manage(struct survey *survey, const struct backups_request *request,
		  json_t *result)
{
	int err = survey_and_prune(survey, request, result);

	/* A mistyped prefix, or a disk that is not mounted, must not pass. */
	if (!err && request->check && !survey->count)
		err = manifest_not_found(&survey->dest, NULL);
	if (!err && request->check)
		err = mark_all(survey);
	if (!err && request->check)
		err = survey_check_objects(survey);
	return err ? err : list(survey, request->check, result);
}

static int open_and_manage(const struct backups_request *request,
			   struct job_progress *progress, json_t **result_out,
			   struct why *why)
{
	struct survey survey = { .dest = { .progress = progress, .why = why } };

	why->text[0] = '\0';

	int err = objects_open(request->dest, false, &survey.dest.objects, why);
	if (err)
		return err;

	/* clang-format off */
	json_t *result = json_pack("{so s[] si si s[] si sb sb}",
		"dest", job_text(dest_name(&survey.dest)),
		"backups",
		"stored_bytes", 0,
		"unused_bytes", 0,
		"removed",
		"freed_bytes", 0,
		"dry_run", request->dry_run,
		"checked", request->check);
	/* clang-format on */
	err = result ? manage(&survey, request, result) : -ENOMEM;
	if (err)
		json_decref(result);
	else
		*result_out = result;
	survey_release(&survey);
	objects_close(survey.dest.objects);
	return dest_explain(why, err, "read the backups");
}

/*
 * Checks the backups that a rule would keep, since it must not keep a damaged
 * one in place of a sound one. This takes no lock, so backups go on meanwhile.
 */
static int check_what_would_stay(struct backups_request request,
				 struct job_progress *progress, struct why *why)
{
	json_t *result = NULL, *backup;
	size_t i;

	request.dry_run = true;

	int err = open_and_manage(&request, progress, &result, why);
	json_array_foreach (json_object_get(result, "backups"), i, backup)
		if (json_array_size(json_object_get(backup, "problems")))
			err = why_set(why, -EUCLEAN,
				      "nothing was removed, because backup '%s'"
				      " is damaged; --check alone says where",
				      job_string(backup, "name"));
	json_decref(result);
	return err;
}

int backups_manage(const struct backups_request *request,
		   struct job_progress *progress, json_t **result_out,
		   struct why *why)
{
	if (!request->check || !request->rule || request->dry_run)
		return open_and_manage(request, progress, result_out, why);

	struct backups_request prune = *request;
	int err = check_what_would_stay(*request, progress, why);

	prune.check = false;
	if (!err)
		err = open_and_manage(&prune, progress, result_out, why);
	if (!err)
		json_object_set_new(*result_out, "checked", json_true());
	return err;
}
