/*
 * Restores a backup, as a new store or one path of it as plain files.
 *
 * A new store gets its packs, then its database, and its superblock last. Until
 * then it is marked as unfinished, and the next try keeps the packs that are
 * whole.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/backup/backup.h"
#include "fs/backup/view_state.h"
#include "fs/store/packs.h"
#include "fs/transfer/transfer.h"
#include "fs/verify/checks.h"
#include "meta/clone.h"

struct restoring {
	struct dest dest;
	struct manifest manifest;
	struct catalog catalog;
	struct store *store;
	_Atomic uint64_t fetched_bytes;
	bool has_damaged_metadata;
	pthread_mutex_t lock;	    /* guards the next */
	struct array damaged_packs; /* their ids */
};

/* Whether an earlier try left this pack whole. It is then made durable too. */
static bool has_pack(int dir_fd, const struct catalog_pack *pack)
{
	int fd = io_open(dir_fd, pack_name(pack->id).text, O_RDONLY);
	uint64_t size = 0;

	if (fd < 0)
		return false;

	void *bytes = !io_size(fd, &size) && size == pack->ref.size
			      ? malloc(size + 1)
			      : NULL;
	bool is_whole = bytes && !io_read(fd, bytes, size, 0) &&
			data_has_hash(bytes, size, &pack->ref.hash) &&
			!io_sync(fd);
	free(bytes);
	close(fd);
	return is_whole;
}

/* What is left of a damaged pack is kept, since each page has its checksum. */
static int fetch_pack(struct restoring *restoring, const struct dest *dest,
		      const struct catalog_pack *pack)
{
	struct data data;
	int err = data_fetch(dest, &pack->ref, &data);

	if (!err)
		err = data_write(&data, restoring->store->packs_fd,
				 pack_name(pack->id).text);
	restoring->fetched_bytes += data.size;
	free(data.bytes);
	/* A pack with no stamp may have been damaged when it was saved. */
	bool was_damaged = restoring->manifest.damaged_pages && !pack->stamp;
	if (err || (data.is_sound && !was_damaged))
		return err;
	pthread_mutex_lock(&restoring->lock);
	err = array_add(&restoring->damaged_packs, &pack->id, sizeof(pack->id));
	pthread_mutex_unlock(&restoring->lock);
	return err;
}

static int restore_pack(void *arg, size_t index, const struct dest *dest)
{
	struct restoring *restoring = arg;
	const struct catalog_pack *pack = &restoring->catalog.packs[index];
	int err = pack->stamp && has_pack(restoring->store->packs_fd, pack)
			  ? 0
			  : fetch_pack(restoring, dest, pack);

	dest->progress->done_bytes += pack->ref.size;
	return err;
}

static int remove_if_unwanted(void *arg, uint64_t id)
{
	struct restoring *restoring = arg;

	if (catalog_find_pack(&restoring->catalog, id))
		return 0;
	return io_remove(restoring->store->packs_fd, pack_name(id).text);
}

static int restore_packs(struct restoring *restoring)
{
	const struct catalog *catalog = &restoring->catalog;
	uint64_t bytes = 0;

	for (size_t i = 0; i < catalog->counts.packs; i++)
		bytes += catalog->packs[i].ref.size;
	job_begin_step(restoring->dest.progress, "fetching packs", bytes);

	int err = verify_each_pack_file(restoring->store, remove_if_unwanted,
					restoring);
	if (!err)
		err = dest_parallel(&restoring->dest, catalog->counts.packs,
				    restore_pack, restoring);
	return err ? err : io_sync(restoring->store->packs_fd);
}

static int restore_database(struct restoring *restoring)
{
	struct store *store = restoring->store;
	const struct meta_options options = { .dir_fd = store->dir_fd,
					      .identity =
						      store->label.identity };
	int fd = io_open(store->dir_fd, DATABASE_FILE,
			 O_RDWR | O_CREAT | O_EXCL);

	if (fd < 0)
		return fd;

	int result = database_fetch(&restoring->dest, &restoring->catalog,
				    options.identity.uuid, fd);
	int err = result < 0 ? result : io_sync(fd);
	close(fd);
	if (!err)
		err = io_sync(store->dir_fd);
	/* A damaged database is left as it is, for a repair to salvage. */
	restoring->has_damaged_metadata = result > 0;
	if (err || restoring->has_damaged_metadata)
		return err;
	return meta_clone_finish(&options, &store->label.commit);
}

static int fill_store(struct restoring *restoring, json_t *damaged)
{
	struct store_identity *identity = &restoring->store->label.identity;

	identity->compatible = restoring->manifest.identity.compatible;
	identity->incompatible = restoring->manifest.identity.incompatible;

	int err = restore_packs(restoring);
	if (!err)
		err = restore_database(restoring);
	if (!err && (restoring->damaged_packs.count ||
		     restoring->manifest.damaged_pages))
		err = view_name_damage(&restoring->dest, &restoring->manifest,
				       &restoring->damaged_packs, damaged);
	return err ? err : store_write_superblock(restoring->store);
}

static int restore_store(struct restoring *restoring, const char *path,
			 json_t *result)
{
	json_t *damaged = json_array();
	int err = view_fetch_catalog(&restoring->dest, &restoring->manifest,
				     &restoring->catalog);

	if (!err)
		err = store_create_or_resume(path, &restoring->store,
					     restoring->dest.why);
	if (!err)
		err = fill_store(restoring, damaged);
	/* clang-format off */
	if (!err && json_object_update_new(result, json_pack("{so sI sb sO}",
		"path", job_text(restoring->store->path),
		"fetched_bytes", (json_int_t)restoring->fetched_bytes,
		"damaged_metadata", restoring->has_damaged_metadata,
		"damaged", damaged)))
		err = -ENOMEM;
	/* clang-format on */
	json_decref(damaged);
	store_close(restoring->store);
	catalog_release(&restoring->catalog);
	free(restoring->damaged_packs.items);
	return err;
}

static int copy_out(struct backup_view *view,
		    const struct restore_request *request,
		    const struct dest *dest, json_t *result)
{
	const struct transfer_request transfer = { .from = request->path,
						   .to = request->to,
						   .codec.accel = ACCEL_CPU,
						   .progress = dest->progress };
	struct volume *volume;
	json_t *report = NULL;
	int err = backup_view_attach(view, &transfer.codec, &volume, dest->why);

	if (err)
		return err;
	err = transfer_extract(volume, &transfer, &report, dest->why);
	volume_close(volume);
	/* Pages that could not be fetched are not to be reported as damage. */
	if (view->failure) {
		json_decref(report);
		*dest->why = view->failure_why;
		return view->failure;
	}
	if (report && json_object_update_new(result, report))
		return -ENOMEM;
	return err;
}

static int restore_path(struct restoring *restoring,
			const struct restore_request *request, json_t *result)
{
	struct backup_view *view = NULL;
	int err = view_open(&restoring->dest, &restoring->manifest, &view);

	if (!err)
		err = copy_out(view, request, &restoring->dest, result);
	backup_view_close(view);
	return err;
}

int backup_restore(const struct restore_request *request,
		   struct job_progress *progress, json_t **result_out,
		   struct why *why)
{
	struct restoring restoring = { .dest = { .progress = progress,
						 .why = why },
				       .lock = PTHREAD_MUTEX_INITIALIZER };
	json_t *result = NULL;

	why->text[0] = '\0';

	int err = objects_open(request->dest, false, &restoring.dest.objects,
			       why);
	if (!err)
		err = manifest_find(&restoring.dest, request->name,
				    &restoring.manifest);
	if (!err) {
		result = json_pack("{so}", "backup",
				   manifest_describe(&restoring.manifest));
		err = request->path
			      ? restore_path(&restoring, request, result)
			      : restore_store(&restoring, request->to, result);
	}
	objects_close(restoring.dest.objects);
	/* Only work that got as far as copying has added to the result. */
	if (json_object_size(result) > 1)
		*result_out = result;
	else
		json_decref(result);
	return dest_explain(why, err, "restore the backup");
}
