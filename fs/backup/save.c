/* Makes a backup: locks DEST, captures the store, sends it and publishes it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/text.h"
#include "fs/backup/lock.h"
#include "fs/backup/save_packs.h"
#include "fs/verify/checks.h"

/* How many backups that start in one second can be named after it. */
enum { NAME_TRIES = 100 };

struct saving {
	const struct backup_request *request;
	struct dest dest;
	struct dest_lock *lock;
	struct capture capture;
	struct sender sender;
	struct catalog previous, catalog;
	struct manifest manifest;
	json_t *damaged;
};

int backup_check_name(const char *name, struct why *why)
{
	return manifest_check_name(name, why);
}

static int refuse_taken_name(const struct saving *saving)
{
	return why_set(
		saving->dest.why, -EEXIST,
		"%s already has a backup named '%s'; choose another name,"
		" or remove that one first",
		dest_name(&saving->dest), saving->manifest.name);
}

/* The store's own newest backup shares the most with it, or else any newest. */
static const struct manifest *choose_previous(const struct saving *saving,
					      const struct array *list)
{
	const struct manifest *manifests = list->items;
	struct label label = { 0 };

	store_peek(saving->capture.dir_fd, &label);
	for (size_t i = 0; i < list->count; i++)
		if (manifest_is_of(&manifests[i], label.identity.uuid))
			return &manifests[i];
	return list->count && !manifests[0].fault ? &manifests[0] : NULL;
}

static int study_earlier_backups(struct saving *saving)
{
	struct array list = { 0 };
	int err = manifest_list(&saving->dest, &list);
	const struct manifest *manifests = list.items;

	for (size_t i = 0; !err && i < list.count; i++)
		if (!strcmp(manifests[i].name, saving->manifest.name))
			err = refuse_taken_name(saving);

	const struct manifest *previous =
		err ? NULL : choose_previous(saving, &list);
	if (previous)
		err = catalog_fetch(&saving->dest, &previous->catalog,
				    &saving->previous);
	free(list.items);
	/* Without the previous catalog, more is read and sent. */
	return err == -EUCLEAN ? 0 : err;
}

static int open_dest(struct saving *saving)
{
	const char *path = saving->request->dest;
	struct dest *dest = &saving->dest;
	int err = objects_is_url(path) ? 0
				       : capture_refuse_inside(&saving->capture,
							       path, dest->why);

	job_begin_step(dest->progress, "reading the destination", 0);
	if (!err)
		err = objects_open(path, true, &dest->objects, dest->why);
	if (err)
		return err;

	int is_marked = dest_check_format(dest);
	err = is_marked ? MIN(is_marked, 0) : dest_mark(dest);
	if (!err)
		err = dest_lock_take(dest, LOCK_TO_ADD, &saving->lock);
	if (!err)
		err = study_earlier_backups(saving);
	return err ? err
		   : inventory_take(dest, true, &saving->sender.inventory);
}

/* Without the daemon, nothing has kept the next mount from deleting packs. */
static int confirm_mount(const struct saving *saving)
{
	const struct backup_mount *mount = saving->request->mount;
	struct statfs status;

	if (!mount || !fstatfs(mount->fd, &status))
		return 0;
	return why_set(saving->dest.why, -ENOTCONN,
		       "the mount's daemon has stopped; run the command again");
}

static int send_packs(struct saving *saving)
{
	struct pack_checker checker;
	struct pack_saving packs = { &saving->capture, &saving->sender,
				     &checker, &saving->previous,
				     &saving->catalog };
	int err = pack_checker_open(&checker,
				    meta_writer(saving->capture.scratch.meta));

	if (!err)
		err = save_packs(&saving->dest, &packs);
	if (!err && checker.bad_pages)
		err = confirm_mount(saving);
	if (!err)
		err = pack_checker_name_files(&checker, saving->dest.progress,
					      saving->damaged);
	saving->manifest.damaged_pages = checker.bad_pages;
	pack_checker_close(&checker);
	return err;
}

/*
 * A killed backup may have left an object whose name is not yet durable.
 * Writing one more object to the same directory makes all of its names durable.
 */
static int send_catalog(void *arg, const void *bytes, size_t size)
{
	struct saving *saving = arg;
	const struct parcel parcel = { .bytes = bytes,
				       .size = size,
				       .is_always_sent = true };

	return sender_send(&saving->sender, &saving->dest, &parcel,
			   &saving->manifest.catalog);
}

static int send_all(struct saving *saving)
{
	const struct capture *capture = &saving->capture;
	int err = send_packs(saving);

	if (!err)
		err = database_send(&saving->dest, &saving->sender,
				    capture->scratch.fd, capture->identity.uuid,
				    &saving->previous, &saving->catalog);
	catalog_release(&saving->previous);
	return err ? err
		   : catalog_encode(&saving->catalog, send_catalog, saving);
}

static void describe_moment(struct saving *saving)
{
	const struct capture *capture = &saving->capture;
	const uint64_t *counters = meta_counters(capture->scratch.meta)->of;
	struct manifest *manifest = &saving->manifest;
	char host[HOST_NAME_MAX + 1] = "";

	gethostname(host, sizeof(host) - 1);
	text_escape(manifest->host, sizeof(manifest->host), host);
	text_escape(manifest->store, sizeof(manifest->store), capture->path);
	manifest->time_ns = capture->time_ns;
	manifest->identity = capture->identity;
	manifest->files = counters[COUNTER_FILES];
	manifest->logical_bytes = counters[COUNTER_LOGICAL_BYTES];
	manifest->stored_bytes = manifest->catalog.size;
	for (size_t i = 0; i < catalog_ref_count(&saving->catalog); i++)
		manifest->stored_bytes +=
			catalog_ref(&saving->catalog, i)->size;
}

static int confirm_objects(struct saving *saving)
{
	struct inventory *inventory = &saving->sender.inventory;

	free(inventory->holdings);
	*inventory = (struct inventory){ 0 };

	int err = inventory_take(&saving->dest, false, inventory);
	if (err)
		return err;

	bool has_all = inventory_has(inventory, &saving->manifest.catalog);
	for (size_t i = 0; i < catalog_ref_count(&saving->catalog); i++)
		has_all &= inventory_has(inventory,
					 catalog_ref(&saving->catalog, i));
	return has_all ? 0
		       : why_set(saving->dest.why, -ESTALE,
				 "part of the backup has vanished from %s while"
				 " it was being made; run the command again",
				 dest_name(&saving->dest));
}

/* In UTC, and without colons, which some filesystems do not allow. */
static void name_after_time(struct manifest *manifest, int tries)
{
	time_t seconds = manifest->time_ns / SECOND_NS;
	struct tm parts;
	size_t size = strftime(manifest->name, sizeof(manifest->name),
			       "%FT%H%M%SZ", gmtime_r(&seconds, &parts));

	if (tries > 1)
		snprintf(manifest->name + size, sizeof(manifest->name) - size,
			 "-%d", tries);
}

static int create_manifest(struct saving *saving)
{
	bool is_named = saving->request->name;
	int err = -EEXIST;

	for (int tries = 1; err == -EEXIST && tries <= NAME_TRIES; tries++) {
		if (!is_named)
			name_after_time(&saving->manifest, tries);
		err = manifest_publish(&saving->dest, &saving->manifest);
		if (is_named)
			break;
	}
	return err == -EEXIST ? refuse_taken_name(saving) : err;
}

/*
 * If this process was asleep, a prune may have broken its lock and deleted its
 * objects. A lock that is still there after publishing proves that any prune
 * will see the manifest. Without it, the backup is withdrawn.
 */
static int publish(struct saving *saving)
{
	const struct dest *dest = &saving->dest;

	job_begin_step(dest->progress, "publishing", 0);
	describe_moment(saving);

	int err = confirm_objects(saving);
	if (!err)
		err = dest_lock_confirm(saving->lock, dest);
	if (!err)
		err = create_manifest(saving); /* B1 */
	if (err)
		return err;

	struct job_progress unstoppable = { .stop = false };
	struct why ignored;
	err = dest_lock_confirm(
		saving->lock,
		&(struct dest){ dest->objects, &unstoppable, dest->why });
	if (err == -ENOLCK)
		manifest_remove(
			&(struct dest){ dest->objects, &unstoppable, &ignored },
			saving->manifest.name);
	return err;
}

static bool is_on_same_filesystem(const struct saving *saving)
{
	const char *name = dest_name(&saving->dest);
	struct stat store, dest;

	return !objects_is_url(name) && !stat(name, &dest) &&
	       !fstat(saving->capture.dir_fd, &store) &&
	       store.st_dev == dest.st_dev;
}

static bool is_mounted_read_only(const struct backup_mount *mount)
{
	struct statvfs status;

	return mount &&
	       (fstatvfs(mount->fd, &status) || status.f_flag & ST_RDONLY);
}

/* The backup is made, whether or not the store can remember that. */
static void record(const struct saving *saving)
{
	struct health_record changes = { .backup_s = saving->capture.time_ns /
						     SECOND_NS };

	if (is_mounted_read_only(saving->request->mount))
		return;
	snprintf(changes.dest, sizeof(changes.dest), "%s",
		 dest_name(&saving->dest));
	verify_note_damage(saving->damaged, &changes);
	health_file_update(saving->capture.dir_fd, &changes, NULL);
}

static int report(struct saving *saving, json_t **out)
{
	const struct sender *sender = &saving->sender;

	*out = manifest_describe(&saving->manifest);
	/* clang-format off */
	return json_object_update_new(*out, json_pack("{so sI sI sI sb sO}",
		"dest", job_text(dest_name(&saving->dest)),
		"sent_bytes", (json_int_t)sender->sent_bytes,
		"linked_bytes", (json_int_t)sender->linked_bytes,
		"reused_bytes", (json_int_t)sender->reused_bytes,
		"same_filesystem", is_on_same_filesystem(saving),
		"damaged", saving->damaged)) ? -ENOMEM : 0;
	/* clang-format on */
}

int backup_save(const struct backup_request *request,
		struct job_progress *progress, json_t **result_out,
		struct why *why)
{
	struct saving saving = { .request = request,
				 .dest = { .progress = progress, .why = why },
				 .sender.reads_back = request->reads_back,
				 .damaged = json_array() };

	why->text[0] = '\0';
	snprintf(saving.manifest.name, sizeof(saving.manifest.name), "%s",
		 request->name ? request->name : "");

	int err = capture_open(request, &saving.capture, why);
	if (!err)
		err = open_dest(&saving);
	if (!err)
		err = capture_take(&saving.capture, progress, why);
	if (!err)
		err = send_all(&saving);
	if (!err)
		err = publish(&saving);
	if (!err)
		record(&saving);
	if (!err)
		err = report(&saving, result_out);
	json_decref(saving.damaged);
	catalog_release(&saving.catalog);
	catalog_release(&saving.previous);
	free(saving.sender.inventory.holdings);
	dest_lock_release(saving.lock);
	objects_close(saving.dest.objects);
	capture_close(&saving.capture);
	return dest_explain(why, err, "make the backup");
}
