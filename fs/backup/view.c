#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fs/backup/pack_check.h"
#include "fs/backup/view_state.h"

static uint64_t pack_size(void *arg, uint64_t id)
{
	const struct backup_view *view = arg;
	const struct catalog_pack *pack = catalog_find_pack(&view->catalog, id);

	return pack ? pack->ref.size : 0;
}

static struct remote_key pack_key(void *arg, uint64_t id)
{
	const struct backup_view *view = arg;
	struct remote_key key;

	snprintf(key.text, sizeof(key.text), "%s",
		 data_key(&catalog_find_pack(&view->catalog, id)->ref).text);
	return key;
}

/* A mount outlasts a failure of DEST. A command ends at the first. */
static bool note_failure(void *arg, int err, const struct why *why)
{
	struct backup_view *view = arg;
	bool is_damage =
		data_is_damage(&(struct dest){ .objects = view->objects }, err);
	int none = 0;

	if (view->is_mounted) {
		int64_t now_s = monotonic_ns() / SECOND_NS;

		if (atomic_exchange(&view->logged_s, now_s) != now_s)
			log_line(LOG_ERR, "%s", why->text);
	} else if (!is_damage &&
		   atomic_compare_exchange_strong(&view->failure, &none, err)) {
		view->failure_why = *why;
		backup_view_stop(view);
	}
	return is_damage;
}

static int open_packs(struct backup_view *view, uint64_t cache_bytes,
		      const atomic_bool *stop)
{
	return remote_open(&(struct remote_options){ view->objects, cache_bytes,
						     stop, pack_size, pack_key,
						     note_failure, view },
			   &view->store.pack_source);
}

int view_fetch_catalog(const struct dest *dest, const struct manifest *manifest,
		       struct catalog *out)
{
	if (store_identity_is_newer(&manifest->identity))
		return why_set(dest->why, -EPROTONOSUPPORT,
			       "backup '%s' is of a store with a newer format"
			       " than this program reads; upgrade pleatfs",
			       manifest->name);

	int err = catalog_fetch(dest, &manifest->catalog, out);
	if (err != -EUCLEAN)
		return err;
	return why_set(
		dest->why, err,
		"the catalog of backup '%s' is missing or damaged; choose"
		" another backup",
		manifest->name);
}

static int fetch_database(const struct dest *dest, struct backup_view *view,
			  const char *place)
{
	int result = scratch_create(place, &view->scratch, dest->why);

	if (!result)
		result = database_fetch(dest, &view->catalog,
					view->manifest.identity.uuid,
					view->scratch.fd);
	view->has_damaged_metadata = result > 0;
	if (io_is_full(result))
		return why_set(dest->why, result,
			       "%s has no room for the backup's metadata",
			       place);
	return MIN(result, 0);
}

/* Makes a view that cannot read packs yet. */
static int fetch_view(const struct dest *dest, const struct manifest *manifest,
		      struct backup_view **out)
{
	struct backup_view *view = malloc(sizeof(*view));

	if (!view)
		return -ENOMEM;
	*view = (struct backup_view){
		.objects = dest->objects,
		.manifest = *manifest,
		.scratch = SCRATCH_CLOSED,
	};

	int err = view_fetch_catalog(dest, manifest, &view->catalog);
	if (!err)
		err = fetch_database(dest, view, scratch_default_place());
	view->store = (struct store){ .path = strdup(dest_name(dest)),
				      .dir_fd = view->scratch.dir_fd,
				      .packs_fd = -1,
				      .lock_fd = -1,
				      .read_only = true,
				      .label.identity = manifest->identity };
	if (!err && !view->store.path)
		err = -ENOMEM;
	if (err)
		backup_view_close(view);
	else
		*out = view;
	return err;
}

int view_open(const struct dest *dest, const struct manifest *manifest,
	      struct backup_view **out)
{
	int err = fetch_view(dest, manifest, out);

	return err ? err : open_packs(*out, 0, &dest->progress->stop);
}

int view_open_tables(struct backup_view *view, struct meta_db **out)
{
	int err = scratch_open_meta(&view->scratch, &view->manifest.identity);

	scratch_unlink(&view->scratch);
	if (!err)
		*out = meta_writer(view->scratch.meta);
	return err;
}

int backup_view_attach(struct backup_view *view,
		       const struct codec_options *options, struct volume **out,
		       struct why *why)
{
	int err = volume_attach(&view->store, options, out, why);

	scratch_unlink(&view->scratch);
	if (err != -EUCLEAN)
		return err;
	return why_set(why, -EUCLEAN,
		       "the metadata of backup '%s' is damaged; choose another,"
		       " or restore it as a store and repair that",
		       view->manifest.name);
}

int backup_view_open(const char *path, const char *name, uint64_t cache_bytes,
		     struct backup_view **out, struct why *why)
{
	struct job_progress unwatched = { .stop = false };
	struct dest dest = { .progress = &unwatched, .why = why };
	struct backup_view *view = NULL;
	struct manifest manifest;

	why->text[0] = '\0';

	int err = objects_open(path, false, &dest.objects, why);
	if (!err)
		err = manifest_find(&dest, name, &manifest);
	if (!err)
		err = fetch_view(&dest, &manifest, &view);
	if (!view) {
		objects_close(dest.objects);
		return dest_explain(why, err, "open the backup");
	}
	view->is_mounted = true;
	*out = view;

	/* The host caches a directory's files by itself. */
	err = open_packs(view, objects_is_url(path) ? cache_bytes : 0, NULL);
	return err ? dest_explain(why, err, "open the backup") : 0;
}

void backup_view_stop(struct backup_view *view)
{
	if (view)
		remote_stop(view->store.pack_source);
}

void backup_view_close(struct backup_view *view)
{
	if (!view)
		return;
	remote_close(view->store.pack_source);
	scratch_close(&view->scratch);
	catalog_release(&view->catalog);
	if (view->is_mounted)
		objects_close(view->objects);
	free(view->store.path);
	free(view);
}

static int check_pack(const struct dest *dest, const struct backup_view *view,
		      struct pack_checker *checker, uint64_t id)
{
	struct data data;
	int result = data_fetch(
		dest, &catalog_find_pack(&view->catalog, id)->ref, &data);

	if (!result)
		result = pack_check(checker, id, &data);
	free(data.bytes);
	return MIN(result, 0);
}

static int name_damage(const struct dest *dest, struct backup_view *view,
		       const struct array *ids, json_t *damaged)
{
	struct pack_checker checker;
	struct meta_db *db;
	int err = view_open_tables(view, &db);

	if (err)
		return err;
	err = pack_checker_open(&checker, db);
	for (size_t i = 0; !err && i < ids->count; i++)
		err = check_pack(dest, view, &checker,
				 ((const uint64_t *)ids->items)[i]);
	if (!err)
		err = pack_checker_name_files(&checker, dest->progress,
					      damaged);
	pack_checker_close(&checker);
	return err;
}

int view_name_damage(const struct dest *dest, const struct manifest *manifest,
		     const struct array *ids, json_t *damaged)
{
	struct backup_view *view = NULL;
	int err = view_open(dest, manifest, &view);

	if (!view)
		return err;
	if (!err)
		err = name_damage(dest, view, ids, damaged);
	/* Damaged metadata is reported as such, and may hide the names. */
	if (view->has_damaged_metadata && (err == -EUCLEAN || err == -EIO))
		err = 0;
	backup_view_close(view);
	return err;
}
