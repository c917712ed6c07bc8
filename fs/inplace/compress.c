/* From a plain directory, or from any state on the way, to a mounted store. */
#include <fcntl.h>
#include <fts.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/io.h"
#include "base/size.h"
#include "cpu_ref/encodings.h"
#include "fs/estimate/estimate.h"
#include "fs/fuse/mountpoint.h"
#include "fs/inplace/work.h"
#include "fs/store/reserve.h"

/* For a new store's own files, and its first batch. */
#define START_BYTES (RESERVE_BYTES + 2 * MIB)

static bool exists(const char *path)
{
	return !faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW);
}

static int check_host(struct work *work)
{
	const char *dir = work->folder->dir;
	struct host_kind host;

	host_identify(work->parent_fd, &host);
	if (mounting_at(work->folder, dir) != MOUNTED_NOTHING)
		return why_set(work->why, -EINVAL,
			       "%s is a mountpoint, so a store beside it would"
			       " be on another filesystem; compress the folders"
			       " in it instead",
			       dir);
	if (host.is_pleatfs)
		return why_set(work->why, -EINVAL,
			       "%s is in a pleatfs mount, and so is compressed"
			       " already",
			       dir);
	if (host.is_view)
		return why_set(work->why, -EINVAL,
			       "%s is on %s, which can hide that a file is in"
			       " use; copy it with 'pleatfs import' instead",
			       dir, host.type);
	if (store_find_enclosing(dir))
		return why_set(work->why, -EINVAL,
			       "%s is a store, or a part of one", dir);
	return 0;
}

static int check_place(struct work *work)
{
	const struct folder *folder = work->folder;
	struct stat status, parent;

	if (lstat(folder->dir, &status))
		return work_fail(work, -errno, "open", work->request->dir);
	if (!S_ISDIR(status.st_mode))
		return work_fail(work, -ENOTDIR, "open", work->request->dir);

	int err = check_host(work);
	if (err)
		return err;
	if (!fstat(work->parent_fd, &parent) && parent.st_dev != status.st_dev)
		return why_set(work->why, -EINVAL,
			       "%s is a subvolume, whose snapshots would lack a"
			       " store beside it; compress the folders in it"
			       " instead",
			       folder->dir);
	if (strlen(strrchr(folder->aside, '/') + 1) > NAME_MAX)
		return why_set(
			work->why, -ENAMETOOLONG,
			"the name of a folder may take at most %zu bytes,"
			" to leave room for its store's; rename %s",
			NAME_MAX - strlen(FOLDER_ASIDE_SUFFIX), folder->dir);
	if (exists(folder->store) || exists(folder->aside))
		return why_set(work->why, -EEXIST,
			       "%s exists already, and is not this folder's;"
			       " give it another name",
			       exists(folder->store) ? folder->store
						     : folder->aside);
	if (faccessat(work->parent_fd, ".", W_OK, AT_EACCESS))
		return why_set(work->why, -errno,
			       "cannot make a store beside %s: %m; compress the"
			       " folders in it instead%s",
			       folder->dir,
			       errno == EACCES ? ", or run this as root" : "");
	return 0;
}

/* The largest file is on the disk twice while it moves. */
static int check_room(struct work *work, const struct inspect_sums *sums,
		      const json_t *estimate)
{
	int64_t growth = job_number(estimate, "written_bytes") -
			 (int64_t)sums->freed_bytes +
			 (int64_t)sums->largest_bytes;
	uint64_t needed = START_BYTES + MAX(growth, 0);
	struct statvfs host;

	if (work->request->force || fstatvfs(work->parent_fd, &host) ||
	    !host.f_blocks || host.f_bavail * host.f_frsize >= needed)
		return 0;
	return why_set(work->why, -ENOSPC,
		       "compressing %s needs about %s of free space, and there"
		       " is %s; free some, or try anyway with --force",
		       work->folder->dir, size_format(needed).text,
		       size_format(host.f_bavail * host.f_frsize).text);
}

/* The move ignores the size, so that it cannot stop halfway for that. */
static int check_size(struct work *work, uint64_t cap_bytes,
		      const json_t *estimate)
{
	uint64_t needed = START_BYTES + job_number(estimate, "written_bytes");

	if (work->request->force || !cap_bytes || needed <= cap_bytes)
		return 0;
	return why_set(work->why, -ENOSPC,
		       "the store of %s would take about %s, which is more than"
		       " its size of %s; give a larger one, or add --force to"
		       " accept a folder that is full",
		       work->folder->dir, size_format(needed).text,
		       size_format(cap_bytes).text);
}

static int estimate(struct work *work, const struct inspect_sums *sums)
{
	const struct inplace_request *request = work->request;
	struct mount_options mount = MOUNT_OPTIONS_DEFAULT;
	json_t *found = NULL;
	int err = mount_options_parse(work->folder->options, &mount, work->why)
			  ?: estimate_run(work->folder->dir, &mount.policy,
					  request->progress, &found, work->why);

	if (!err)
		err = check_size(work, mount.bounds.cap_bytes, found)
			      ?: check_room(work, sums, found);
	if (!err && request->show_estimate)
		request->show_estimate(request->arg, found);
	json_object_set_new(work->result, "estimate", found);
	return err;
}

static int check(struct work *work, struct inspect_sums *sums)
{
	const char *dir = work->folder->dir;
	struct file_tree *tree = NULL;
	int err = check_place(work) ?: work_check_unused(work);

	if (!err)
		err = work_fail(work, file_tree_open_host(dir, NULL, &tree),
				"read", dir);
	if (!err)
		err = inspect_tree(work, tree, INSPECT_DIRECTORY, sums);
	file_tree_close(tree);
	return err ?: access_choose_options(work) ?: estimate(work, sums);
}

static void remember(struct work *work)
{
	if (folder_remember(work->folder))
		work_note(work,
			  "your list of compressed folders in ~/.local/state"
			  " cannot have this one, so 'pleatfs status' finds it"
			  " only while it is mounted, or by its name");
}

/* The store has them now. One that is removed there must not come back. */
static void drop_xattrs(const char *path)
{
	char names[XATTR_LIST_MAX];
	ssize_t size = llistxattr(path, names, sizeof(names));

	for (char *name = names; name - names < size; name += strlen(name) + 1)
		if (strncmp(name, "security.", strlen("security.")) != 0)
			lremovexattr(path, name);
}

/* From a directory that is aside to FOLDER_COMPRESSED. */
static int move_in(struct work *work, int (*begin)(void *work, struct why *why))
{
	const char *aside = work->folder->aside;
	struct in_place_move move = { .inward = true,
				      .begin = begin,
				      .arg = work };

	for (;; move.begin = NULL) {
		int err = work_move(work, move);

		if (err)
			return err;
		drop_xattrs(aside);
		err = work_fail(work, folder_seal(aside), "seal", aside)
			      ?: aside_give_back(work);
		if (!err)
			return work_enter(work, FOLDER_COMPRESSED);
		err = err < 0 ? err : aside_take(work, FOLDER_COMPRESSING);
		if (err)
			return err;
	}
}

static int begin_moving(void *work, struct why *why)
{
	(void)why;
	return work_enter(work, FOLDER_COMPRESSING);
}

/* Only a mount shows whether this user can mount here. */
static int make_store(struct work *work)
{
	const struct folder *folder = work->folder;
	int err = aside_make_stand_in(work);

	/* In a shared directory, someone else may have taken the name since. */
	if (!err && mkdir(folder->store, S_IRWXU))
		err = work_fail(work, -errno, "make", folder->store);
	if (!err)
		err = volume_create(folder->store, encoding_features(),
				    work->why);
	if (!err)
		err = mounting_mount(work, folder->aside);
	return err ?: mountpoint_unmount(folder->aside, 0, work->why);
}

/* Keeps the reason for the failure. */
static void take_back(struct work *work)
{
	struct why *why = work->why, ignored;

	work->why = &ignored;
	work_close_volume(work, 0);
	mounting_settle(work->folder);
	if (!folder_load(work->folder) && work->folder->owner == geteuid() &&
	    work->folder->state == FOLDER_PLAIN && !uncompress_clean_up(work))
		work->has_begun = json_array_size(
			json_object_get(work->result, "problems"));
	work->why = why;
}

static int start(struct work *work)
{
	struct inspect_sums sums = { 0 };
	int err = check(work, &sums);

	if (err)
		return err;
	err = make_store(work);
	if (!err) {
		remember(work);
		/* A program may have come while the files were looked at. */
		err = work_open_volume(work, FOLDER_COMPRESSING)
			      ?: aside_take(work, FOLDER_PLAIN)
			      ?: users_refuse(work, work->folder->aside)
			      ?: move_in(work, begin_moving);
	}
	if (err) {
		take_back(work);
		return err;
	}
	work_set_number(work, "plain_bytes", (int64_t)sums.freed_bytes);
	access_note_losses(work, sums.privileged_files);
	return 0;
}

static int measure_volume(struct work *work)
{
	struct file_tree *tree = NULL;
	struct inspect_sums sums = { 0 };
	int err = work_fail(work, file_tree_open_volume(work->volume, &tree),
			    "read", work->folder->store)
			  ?: inspect_tree(work, tree, INSPECT_SIZES, &sums);

	file_tree_close(tree);
	work_set_number(work, "plain_bytes", (int64_t)sums.freed_bytes);
	return err;
}

/* This also takes in whatever was put into a folder that was not mounted. */
static int resume(struct work *work)
{
	int err = work_resume(work, FOLDER_COMPRESSING);

	if (err)
		return err;
	remember(work);
	return move_in(work, NULL) ?: measure_volume(work);
}

static int64_t store_bytes(const struct folder *folder)
{
	char *const roots[] = { (char *)folder->store, NULL };
	FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	int64_t bytes = 0;

	for (const FTSENT *entry; tree && (entry = fts_read(tree));)
		if (entry->fts_info == FTS_F || entry->fts_info == FTS_D)
			bytes += entry->fts_statp->st_blocks * S_BLKSIZE;
	if (tree)
		fts_close(tree);
	return bytes;
}

static int finish(struct work *work)
{
	int err = work_close_volume(work, 0);
	int64_t bytes = store_bytes(work->folder);

	work_set_number(work, "store_bytes", bytes);
	work_set_number(work, "saved_bytes",
			job_number(work->result, "plain_bytes") - bytes);
	return err ?: mounting_mount(work, work->folder->dir);
}

static int compress(struct work *work)
{
	struct folder *folder = work->folder;
	int err = 0;

	if (work->is_known && folder->state == FOLDER_PLAIN)
		err = uncompress_clean_up(work);
	if (err)
		return err;
	if (!work->is_known)
		return start(work) ?: finish(work);

	/* The folder may have moved to where root's setuid is not safe. */
	const struct folder before = *folder;
	access_choose_options(work);
	if (folder->state != FOLDER_COMPRESSED || !folder->ino ||
	    mounting_at(folder, folder->dir) != MOUNTED_STORE)
		return resume(work) ?: finish(work);
	remember(work);
	aside_drop_stand_in(folder);
	if (!strcmp(before.options, folder->options))
		return 0;
	work_note(work, "from the next mount on, the options are %s",
		  folder->options);
	return work_enter(work, FOLDER_COMPRESSED);
}

int inplace_compress(const struct inplace_request *request,
		     struct folder *folder_out, json_t **result_out,
		     struct why *why)
{
	return work_run(request, folder_out, compress, result_out, why);
}
