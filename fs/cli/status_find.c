#include "fs/cli/status_find.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "fs/cli/absent.h"
#include "fs/folder/folder.h"
#include "fs/fuse/mount_table.h"
#include "fs/fuse/mountpoint.h"
#include "fs/job/job.h"

struct finding {
	struct probe *probe;
	json_t *subjects;
	const char *store; /* for add_if_of_store() */
};

int status_subject_unpack(const json_t *packed, struct status_subject *out)
{
	const json_t *point = json_object_get(packed, "mountpoint");

	*out = (struct status_subject){
		.store = job_unpack_bytes(json_object_get(packed, "store")),
		.mountpoint = job_unpack_bytes(point),
		.is_read_only = json_is_true(json_object_get(packed, "ro")),
	};
	return !out->store || (point && !out->mountpoint) ? -ENOMEM : 0;
}

void status_subject_release(struct status_subject *subject)
{
	free(subject->store);
	free(subject->mountpoint);
}

/* Takes `value`. */
static void tell(struct finding *finding, const char *key, json_t *value)
{
	json_t *told = json_pack("{so}", key, value);

	probe_tell(finding->probe, told);
	json_decref(told);
}

/* `mount` is NULL for a store that has none. */
static void add(struct finding *finding, const char *store,
		const struct mntent *mount)
{
	json_t *subject = json_pack(
		"{so so* sb}", "store", job_pack_bytes(store), "mountpoint",
		mount ? job_pack_bytes(mount->mnt_dir) : NULL, "ro",
		mount && hasmntopt(mount, MNTOPT_RO));

	if (json_array_append_new(finding->subjects, subject))
		_exit(EXIT_FAILURE);
	tell(finding, "subjects", json_incref(finding->subjects));
}

static int add_if_of_store(void *arg, const struct mntent *mount)
{
	struct finding *finding = arg;

	if (!strcmp(mount->mnt_fsname, finding->store))
		add(finding, finding->store, mount);
	return 0;
}

static void add_store(struct finding *finding, const char *store)
{
	size_t before = json_array_size(finding->subjects);

	finding->store = store;
	mounts_each(add_if_of_store, finding);
	if (json_array_size(finding->subjects) == before)
		add(finding, store, NULL);
}

/* Replaces the subjects with the mount that holds `path`, if that is ours. */
static bool choose_mount(struct finding *finding, const char *path,
			 bool *is_top_out)
{
	struct found_mount found;

	json_array_clear(finding->subjects);
	*is_top_out = false;
	if (!mounts_find_holder(path, &found) || !mounts_is_ours(&found.entry))
		return false;
	*is_top_out = !strcmp(found.entry.mnt_dir, path);
	add(finding, found.entry.mnt_fsname, &found.entry);
	return true;
}

static bool is_store(const char *path)
{
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	bool found = fd >= 0 && store_is_at(fd);

	if (fd >= 0)
		close(fd);
	return found;
}

/* Only a directory can be resolved without a request to its filesystem. */
static int resolve(const char *typed, struct mountpoint *out)
{
	int err = mountpoint_resolve(typed, out);

	if (err == -ENOTDIR)
		err = realpath(typed, out->path) ? 0 : -errno;
	return err;
}

static int find_target(struct finding *finding, const char *typed,
		       struct why *why)
{
	char *here = *typed == '/' ? NULL : getcwd(NULL, 0);
	char *spelt = text_format("%s%s%s", here ?: "", here ? "/" : "", typed);
	struct mountpoint real;
	struct folder folder;
	bool is_top;

	/* This guess stands if the path cannot be followed into the mount. */
	bool is_in_mount = spelt && choose_mount(finding, spelt, &is_top);
	free(here);
	free(spelt);

	int err = resolve(typed, &real);
	if (is_in_mount && (mountpoint_means_death(err) || err == -EACCES))
		return 0;
	is_in_mount = !err && choose_mount(finding, real.path, &is_top);
	if (is_in_mount && is_top)
		return 0;

	bool is_folder = !folder_find(typed, &folder);
	if (is_in_mount && !is_folder && !is_store(real.path))
		return 0;
	if (!is_folder && absent_explain(typed, why))
		return -ENOENT;
	if (!is_folder && err)
		return why_set(why, err, "cannot open %s: %s", typed,
			       strerror(-err));
	json_array_clear(finding->subjects);
	add_store(finding, is_folder ? folder.store : real.path);
	return 0;
}

void status_find_target(struct probe *probe, const void *typed)
{
	struct finding finding = { probe, json_array(), NULL };
	struct why why;

	if (find_target(&finding, typed, &why))
		tell(&finding, "failure", job_pack_bytes(why.text));
	json_decref(finding.subjects);
}

static bool is_mounted_by_user(const struct mntent *mount)
{
	char option[32];

	snprintf(option, sizeof(option), "user_id=%u", geteuid());
	return !geteuid() || hasmntopt(mount, option);
}

static int add_if_mounted_by_user(void *arg, const struct mntent *mount)
{
	if (is_mounted_by_user(mount))
		add(arg, mount->mnt_fsname, mount);
	return 0;
}

static int add_if_mounted_for_user(void *arg, const struct mntent *mount)
{
	struct stat store;

	if (!is_mounted_by_user(mount) && !stat(mount->mnt_fsname, &store) &&
	    store.st_uid == geteuid())
		add(arg, mount->mnt_fsname, mount);
	return 0;
}

static int add_folder(void *arg, const struct folder *folder)
{
	struct finding *finding = arg;
	json_t *store = job_pack_bytes(folder->store);
	bool is_listed = false;
	const json_t *subject;
	size_t i;

	json_array_foreach (finding->subjects, i, subject)
		is_listed |=
			json_equal(json_object_get(subject, "store"), store);
	json_decref(store);
	if (!is_listed)
		add_store(finding, folder->store);
	return 0;
}

/* What touches no filesystem comes first, in case the rest hangs. */
void status_find_all(struct probe *probe, const void *unused)
{
	struct finding finding = { probe, json_array(), NULL };

	(void)unused;
	tell(&finding, "subjects", json_incref(finding.subjects));
	mounts_each(add_if_mounted_by_user, &finding);
	mounts_each(add_if_mounted_for_user, &finding);
	folder_each(add_folder, &finding);
	json_decref(finding.subjects);
}
