#include "fs/backup/survey.h"

#include <stdio.h>
#include <stdlib.h>

#include "fs/backup/catalog.h"

int survey_take(struct survey *survey)
{
	struct array list = { 0 };

	job_begin_step(survey->dest.progress, "listing", 0);

	/* In this order, every listed backup's objects are listed too (B1). */
	int err = manifest_list(&survey->dest, &list);
	survey->manifests = list.items;
	survey->count = list.count;
	survey->is_removed = calloc(list.count + 1, sizeof(bool));
	if (!err && !survey->is_removed)
		err = -ENOMEM;
	return err ? err
		   : inventory_take(&survey->dest, false, &survey->inventory);
}

void survey_release(struct survey *survey)
{
	free(survey->manifests);
	free(survey->is_removed);
	free(survey->inventory.holdings);
}

static int add_problem(json_t *problems, const char *key, const char *kind,
		       const char *fault)
{
	json_t *problem = json_pack("{ss ss ss}", "object", key, "kind", kind,
				    "fault", fault);

	return json_array_append_new(problems, problem) ? -ENOMEM : 0;
}

/* Returns what is wrong with the object, or NULL. */
static const char *mark_object(struct survey *survey, size_t index,
			       const struct data_ref *ref)
{
	struct holding *holding = inventory_find(&survey->inventory, ref);

	if (!holding)
		return "is missing";
	holding->is_shared |= holding->user && holding->user != index + 1;
	holding->user = index + 1;
	if (holding->ref.size != ref->size)
		return "has the wrong size";
	return holding->is_damaged ? "is damaged" : NULL;
}

static int mark_contents(struct survey *survey, size_t index,
			 const struct catalog *catalog, json_t *problems,
			 struct array *bad_packs)
{
	int err = 0;

	for (size_t i = 0; !err && i < catalog_ref_count(catalog); i++) {
		const struct data_ref *ref = catalog_ref(catalog, i);
		const char *fault = mark_object(survey, index, ref);
		bool is_pack = i < catalog->counts.packs;

		if (!fault)
			continue;
		err = add_problem(problems, data_key(ref).text,
				  is_pack ? "pack" : "metadata", fault);
		if (!err && is_pack && bad_packs)
			err = array_add(bad_packs, &catalog->packs[i].id,
					sizeof(uint64_t));
	}
	return err;
}

int survey_mark(struct survey *survey, size_t index, json_t *problems,
		struct array *bad_packs)
{
	const struct manifest *manifest = &survey->manifests[index];
	struct catalog catalog;

	if (manifest->fault) {
		char key[sizeof(MANIFEST_FOLDER) + sizeof(manifest->name)];

		snprintf(key, sizeof(key), MANIFEST_FOLDER "%s",
			 manifest->name);
		return add_problem(problems, key, "manifest", manifest->fault)
			       ?: -EUCLEAN;
	}

	const char *fault = mark_object(survey, index, &manifest->catalog);
	int err = catalog_fetch(&survey->dest, &manifest->catalog, &catalog);
	if (err == -EUCLEAN)
		return add_problem(problems, data_key(&manifest->catalog).text,
				   "catalog", fault ? fault : "is damaged")
			       ?: -EUCLEAN;
	if (!err)
		err = mark_contents(survey, index, &catalog, problems,
				    bad_packs);
	catalog_release(&catalog);
	return err;
}

static int check_object(void *holdings, size_t index, const struct dest *dest)
{
	struct holding *holding = (struct holding *)holdings + index;

	if (!holding->user)
		return 0;

	int is_sound = data_check(dest, &holding->ref);
	holding->is_damaged = !is_sound;
	dest->progress->done_bytes += holding->ref.size;
	return MIN(is_sound, 0);
}

int survey_check_objects(struct survey *survey)
{
	const struct inventory *inventory = &survey->inventory;
	uint64_t bytes = 0;

	for (size_t i = 0; i < inventory->count; i++)
		if (inventory->holdings[i].user)
			bytes += inventory->holdings[i].ref.size;
	job_begin_step(survey->dest.progress, "checking", bytes);
	return dest_parallel(&survey->dest, inventory->count, check_object,
			     inventory->holdings);
}
