/* From a compressed folder, in any state, to a plain directory. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "fs/inplace/work.h"
#include "fs/store/lock.h"

static int find_file(void *arg, const char *path, const struct stat *status)
{
	(void)arg;
	(void)path;
	return S_ISDIR(status->st_mode) ? 0 : -ENOTEMPTY;
}

static int give_up(void *arg, const char *path, int err)
{
	(void)arg;
	(void)path;
	return err;
}

/* I3. */
static int prove_empty(struct work *work, struct store *store)
{
	const struct walker walker = { .visit = find_file, .fail = give_up };
	const struct codec_options codec = { .accel = ACCEL_CPU };
	struct file_tree *tree = NULL;
	int err = volume_attach(store, &codec, &work->volume, work->why);

	if (err)
		return err;
	err = file_tree_open_volume(work->volume, &tree) ?: walk(tree, &walker);
	file_tree_close(tree);
	if (err == -ENOTEMPTY)
		why_set(work->why, err,
			"%s has files that are not in %s; move them out with"
			" 'pleatfs export --remove-source-files', and run this"
			" again",
			store->path, work->folder->dir);
	else
		work_fail(work, err, "read", store->path);
	return work_close_volume(work, err);
}

/*
 * Makes a store that is half deleted look like one that is half made, which
 * store_create() clears. That goes by the lock file.
 */
static int unmake(struct store *store)
{
	int err = io_truncate(store->lock_fd, 0) ?: io_sync(store->lock_fd);

	if (!err)
		err = io_remove(store->dir_fd, FOLDER_RECORD_DRAFT_FILE)
			      ?: io_remove(store->dir_fd, FOLDER_RECORD_FILE)
			      ?: io_sync(store->dir_fd);
	if (!err)
		store_unmake(store);
	return err;
}

static int empty_store(struct work *work)
{
	const struct store_options options = { .purpose = LOCK_FOR_CREATING };
	const char *path = work->folder->store;
	struct store *store = NULL;
	int fd = io_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);

	if (fd < 0)
		return fd == -ENOENT ? 0 : work_fail(work, fd, "open", path);

	bool is_whole = !faccessat(fd, SUPERBLOCK_FILE, F_OK, 0);
	close(fd);

	int err = is_whole ? store_open(path, &options, &store, work->why)
			   : store_create(path, &store, work->why);
	if (err)
		return err == -ENOTEMPTY ? 0 : err;
	if (is_whole)
		err = prove_empty(work, store);
	if (!err)
		err = work_fail(work, unmake(store), "remove", path);
	store_close(store);
	return err;
}

static int remove_store(struct work *work)
{
	const char *path = work->folder->store;
	int err = empty_store(work);

	if (err || !rmdir(path) || errno == ENOENT)
		return err;
	if (errno != ENOTEMPTY && errno != EEXIST)
		return work_fail(work, -errno, "remove", path);
	work_note(work,
		  "%s still holds what a repair set aside, or what was put"
		  " there by hand; delete it if you do not need that",
		  path);
	return 0;
}

int uncompress_clean_up(struct work *work)
{
	struct folder *folder = work->folder;
	struct why reason;
	int err = mounting_unmount(work, folder->aside);

	/*
	 * With no record, the stand-in must stay until the store has gone (I4).
	 */
	if (!err && folder->ino)
		err = aside_give_back(work);
	if (err >= 0)
		err = aside_make_stand_in(work) ?: remove_store(work);
	if (err)
		return err;
	if (automount_disable(folder, &reason))
		work_note(work, "%s", reason.text);
	folder_forget(folder);
	work->is_known = false;
	folder->ino = 0;
	folder->options[0] = '\0';
	return work_fail(work,
			 folder_remove_sealed(folder->aside)
				 ?: folder_sync_beside(folder->dir),
			 "remove", folder->aside);
}

/* Closes the tree. */
static int check(struct work *work, struct file_tree *tree,
		 enum inspect_kind kind)
{
	const struct fit_request fit = { .from = tree,
					 .store_path = work->folder->store,
					 .to_fd = work->parent_fd,
					 .to_name = work->folder->dir,
					 .progress = work->request->progress };
	struct inspect_sums sums;
	int err = inspect_tree(work, tree, kind, &sums);

	if (!err && !work->request->force)
		err = transfer_check_fit(&fit, work->why);
	file_tree_close(tree);
	return err;
}

/* Most refusals come from here, while the folder is still mounted. */
static int check_mount(struct work *work)
{
	struct file_tree *tree = NULL;

	return file_tree_open_host(work->folder->dir, NULL, &tree)
		       ? 0
		       : check(work, tree, INSPECT_MOUNT);
}

static int check_volume(struct work *work)
{
	struct file_tree *tree = NULL;

	return work_open_volume(work, FOLDER_UNCOMPRESSING)
		       ?: work_fail(work,
				    file_tree_open_volume(work->volume, &tree),
				    "read", work->folder->store)
		       ?: check(work, tree, INSPECT_VOLUME);
}

static void mount_again(struct work *work)
{
	struct why *why = work->why, reason;

	work->why = &reason;
	if (work_close_volume(work, 0) ||
	    mounting_mount(work, work->folder->dir))
		log_line(LOG_WARNING, "%s", reason.text);
	work->why = why;
}

static int start(struct work *work)
{
	const char *dir = work->folder->dir;
	enum mounted mounted = mounting_at(work->folder, dir);
	int err = work_check_unused(work);

	if (!err && faccessat(work->parent_fd, ".", W_OK, AT_EACCESS))
		err = work_fail(work, -errno, "change the directory that holds",
				dir);
	if (!err && mounted == MOUNTED_STORE)
		err = check_mount(work);
	if (!err)
		err = mounting_unmount(work, dir);
	if (err)
		return err;
	err = check_volume(work) ?: aside_take(work, FOLDER_UNCOMPRESSING);
	if (!err)
		return work_move(work, (struct in_place_move){ .force = true });
	if (work->folder->state == FOLDER_COMPRESSED)
		aside_drop_stand_in(work->folder);
	if (work->folder->state == FOLDER_COMPRESSED &&
	    mounted == MOUNTED_STORE)
		mount_again(work);
	return err;
}

static int resume(struct work *work)
{
	const struct in_place_move move = { .force = work->request->force };

	return work_resume(work, FOLDER_UNCOMPRESSING) ?: work_move(work, move);
}

/*
 * An earlier run may have been killed just as it ended, so that is no failure.
 */
static int explain_plain(struct work *work)
{
	const struct folder *folder = work->folder;
	int fd = open(folder->dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct host_kind host;

	if (fd < 0)
		return work_fail(work, -errno, "open", work->request->dir);
	host_identify(fd, &host);
	close(fd);
	if (host.is_pleatfs)
		return why_set(work->why, -EINVAL,
			       "%s is in a mount of the store %s, and is not a"
			       " compressed folder by itself; give the whole"
			       " folder, or use 'pleatfs export'",
			       folder->dir, host.backing);
	if (!access(folder->store, F_OK))
		return why_set(
			work->why, -EINVAL,
			"%s is not a compressed folder; to take files out"
			" of %s, use 'pleatfs export'",
			folder->dir, folder->store);
	return 0;
}

static int uncompress(struct work *work)
{
	enum folder_state state = work->folder->state;
	int err = 0;

	json_object_set_new(work->result, "was_compressed",
			    json_boolean(work->is_known));
	if (!work->is_known)
		return explain_plain(work);
	if (state != FOLDER_PLAIN)
		err = work_close_volume(work, state == FOLDER_COMPRESSED
						      ? start(work)
						      : resume(work))
			      ?: work_enter(work, FOLDER_PLAIN);
	return err ?: uncompress_clean_up(work);
}

int inplace_uncompress(const struct inplace_request *request,
		       struct folder *folder_out, json_t **result_out,
		       struct why *why)
{
	return work_run(request, folder_out, uncompress, result_out, why);
}
