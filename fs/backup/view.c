#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fs/backup/pack_check.h"
#include "fs/backup/view_state.h"

bool backup_view_find_pack(const struct backup_view *view, uint64_t id,
			   struct backup_pack *out)
{
	const struct catalog_pack *pack = catalog_find_pack(&view->catalog, id);

	if (!pack)
		return false;
	*out = (struct backup_pack){ .hash = pack->ref.hash,
				     .size = pack->ref.size };
	snprintf(out->key, sizeof(out->key), "%s", data_key(&pack->ref).text);
	return true;
}

static int read_range(struct pack_source *source, uint64_t id, void *bytes,
		      size_t size, uint64_t offset)
{
	struct backup_view *view =
		CONTAINER_OF(source, struct backup_view, source);
	struct backup_pack pack;
	struct why why = { "" };
	int none = 0;

	if (view->failure)
		return -EIO;
	if (!backup_view_find_pack(view, id, &pack) ||
	    offset + size > pack.size)
		return -ENODATA;

	int err = objects_read(view->objects, pack.key, bytes, size, offset,
			       (struct object_call){ view->stop, &why });
	if (err &&
	    !data_is_damage(&(struct dest){ .objects = view->objects }, err) &&
	    atomic_compare_exchange_strong(&view->failure, &none, err))
		view->failure_why = why;
	return err ? -EIO : 0;
}

static void ignore_prefetch(struct pack_source *source, uint64_t id,
			    uint64_t offset, uint64_t size)
{
	(void)source;
	(void)id;
	(void)offset;
	(void)size;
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

int view_open(const struct dest *dest, const struct manifest *manifest,
	      const char *scratch_place, struct backup_view **out)
{
	struct backup_view *view = malloc(sizeof(*view));

	if (!view)
		return -ENOMEM;
	*view = (struct backup_view){
		.objects = dest->objects,
		.stop = &dest->progress->stop,
		.manifest = *manifest,
		.scratch = SCRATCH_CLOSED,
		.source = { .read = read_range, .prefetch = ignore_prefetch },
	};

	int err = view_fetch_catalog(dest, manifest, &view->catalog);
	if (!err)
		err = fetch_database(dest, view,
				     scratch_place ? scratch_place
						   : scratch_default_place());
	view->store = (struct store){ .path = strdup(dest_name(dest)),
				      .dir_fd = view->scratch.dir_fd,
				      .packs_fd = -1,
				      .lock_fd = -1,
				      .pack_source = &view->source,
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

int backup_view_open(const struct backup_view_options *options,
		     struct backup_view **out, struct why *why)
{
	struct job_progress unwatched = { .stop = false };
	struct dest dest = { .progress = options->progress ? options->progress
							   : &unwatched,
			     .why = why };
	struct backup_view *view = NULL;
	struct manifest manifest;

	why->text[0] = '\0';

	int err = objects_open(options->dest, false, &dest.objects, why);
	if (!err)
		err = manifest_find(&dest, options->name, &manifest);
	if (!err)
		err = view_open(&dest, &manifest, options->scratch_place,
				&view);
	if (!view) {
		objects_close(dest.objects);
		return dest_explain(why, err, "open the backup");
	}
	view->owns_objects = true;
	view->stop = NULL;
	*out = view;
	return 0;
}

void backup_view_close(struct backup_view *view)
{
	if (!view)
		return;
	scratch_close(&view->scratch);
	catalog_release(&view->catalog);
	if (view->owns_objects)
		objects_close(view->objects);
	free(view->store.path);
	free(view);
}

struct store *backup_view_store(struct backup_view *view)
{
	return &view->store;
}

const char *backup_view_name(const struct backup_view *view)
{
	return view->manifest.name;
}

struct objects *backup_view_objects(struct backup_view *view)
{
	return view->objects;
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
	int err = ids->count ? view_open(dest, manifest, NULL, &view) : 0;

	if (!view)
		return err;
	err = name_damage(dest, view, ids, damaged);
	/* Damaged metadata is reported as such, and may hide the names. */
	if (view->has_damaged_metadata && (err == -EUCLEAN || err == -EIO))
		err = 0;
	backup_view_close(view);
	return err;
}
