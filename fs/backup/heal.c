/*
 * `verify --repair --from`. A repair gives up the pages of a missing pack, and
 * their checksums with them. So the pages are put back first, and the repair
 * comes last. Only damaged metadata makes a repair come first as well.
 */
#include "fs/backup/heal.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fs/backup/backup.h"

int heal_note(struct healing *healing, const struct manifest *manifest,
	      const char *format, ...)
{
	char what[64];
	va_list args;

	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);

	json_t *note = json_pack("{ss so ss}", "part", "packs", "message",
				 json_sprintf("put back %s from backup '%s'",
					      what, manifest->name),
				 "backup", manifest->name);
	return json_array_append_new(healing->notes, note) ? -ENOMEM : 0;
}

/* Returns 1 if there are pages that whole packs could not supply. */
static int heal_packs(struct healing *healing, const struct check *check,
		      const struct codec_options *options)
{
	struct codec *codec = NULL;
	int err = codec_open(options, &codec, healing->dest.why);

	if (!err)
		err = heal_missing_packs(healing, check->db);
	if (!err)
		err = verify_pages(check, codec, &healing->bad);
	codec_close(codec);
	if (!err)
		err = heal_damaged_packs(healing, check->db);
	return err ? err : heal_is_needed(healing, check->db);
}

static int heal_through_volume(struct healing *healing)
{
	const struct codec_options options = { .accel = ACCEL_CPU };
	struct volume *volume;
	int err = volume_attach(healing->store, &options, &volume,
				healing->dest.why);

	if (err)
		return err;
	err = heal_pages(healing, volume);

	int close_err = volume_close(volume);
	return err ? err : close_err;
}

/* Returns -EUCLEAN if the metadata must be repaired first. */
static int heal_store(struct healing *healing, const char *path,
		      const struct verify_options *options)
{
	const struct store_options store_options = {
		.purpose = "verify --repair",
		.refuse_network = !options->allow_network,
		.salvage = true,
	};
	struct findings findings;
	struct check check = { .progress = healing->dest.progress,
			       .findings = &findings };
	struct meta *meta = NULL;
	int result = findings_init(&findings);

	if (!result)
		result = store_open(path, &store_options, &healing->store,
				    healing->dest.why);
	check.store = healing->store;
	if (!result)
		result = verify_structures(&check, &meta);
	if (!result && findings.counts[PART_DATABASE])
		result = heal_packs_blindly(healing) ?: -EUCLEAN;
	else if (!result && (findings.counts[PART_TABLES] ||
			     findings.counts[PART_SUPERBLOCK]))
		result = heal_missing_packs(healing, check.db) ?: -EUCLEAN;
	if (!result)
		result = heal_packs(healing, &check, &options->codec);
	meta_close(meta);
	if (result > 0)
		result = heal_through_volume(healing);
	store_close(healing->store);
	healing->store = NULL;
	healing->bad.count = 0;
	findings_release(&findings);
	return result;
}

/* Puts what an earlier step found in front of what `result` has under `key`. */
static int prepend(json_t *result, const char *key, json_t *earlier)
{
	if (json_array_extend(earlier, json_object_get(result, key)) ||
	    json_object_set(result, key, earlier))
		return -ENOMEM;
	return 0;
}

static int merge_first_repair(json_t *result, json_t *first)
{
	static const char *const lists[] = { "repaired", "changes" };
	static const char *const facts[] = { "rolled_back", "gives_up",
					     "kept" };
	int err = 0;

	for (size_t i = 0; !err && i < ARRAY_COUNT(lists); i++)
		err = prepend(result, lists[i],
			      json_object_get(first, lists[i]));
	for (size_t i = 0; !err && i < ARRAY_COUNT(facts); i++) {
		json_t *fact = json_object_get(first, facts[i]);

		if ((json_is_true(fact) || json_is_string(fact)) &&
		    json_object_set(result, facts[i], fact))
			err = -ENOMEM;
	}
	return err;
}

static int heal_and_repair(struct healing *healing, const char *path,
			   const struct verify_options *options, json_t **out)
{
	struct verify_options metadata_only = *options;
	struct job_progress *progress = healing->dest.progress;
	struct why *why = healing->dest.why;
	json_t *first = NULL;
	int err = heal_store(healing, path, options);

	metadata_only.skip_pages = true;
	if (err == -EUCLEAN)
		err = verify_store(path, &metadata_only, progress, &first, why);
	if (first && !json_array_size(json_object_get(first, "problems")))
		err = heal_store(healing, path, options);
	if (!err)
		err = verify_store(path, options, progress, out, why);
	if (!err && first)
		err = merge_first_repair(*out, first);
	if (!err)
		err = prepend(*out, "repaired", healing->notes);
	json_decref(first);
	return err;
}

int backup_heal(const char *path, const char *dest,
		const struct verify_options *options,
		struct job_progress *progress, json_t **result_out,
		struct why *why)
{
	struct healing healing = { .dest = { .progress = progress, .why = why },
				   .notes = json_array() };
	struct array list = { 0 };

	why->text[0] = '\0';

	int err = objects_open(dest, false, &healing.dest.objects, why);
	if (!err)
		err = manifest_list(&healing.dest, &list);
	healing.manifests = list.items;
	healing.count = list.count;
	if (!err && !list.count)
		err = manifest_not_found(&healing.dest, NULL);
	if (!err)
		err = heal_and_repair(&healing, path, options, result_out);
	json_decref(healing.notes);
	free(healing.bad.items);
	free(list.items);
	objects_close(healing.dest.objects);
	return dest_explain(why, err, "heal the store");
}
