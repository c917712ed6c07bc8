/* Setting the directory aside while its files move, and giving it back. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fs/inplace/work.h"

/* Returns 0 if there is no such directory. */
static ino_t ino_of(const char *path)
{
	struct stat status;

	return lstat(path, &status) || !S_ISDIR(status.st_mode) ? 0
								: status.st_ino;
}

/* It is sealed from the start, so that it is known for ours (I4). */
static int make_sealed(struct work *work, const char *path)
{
	bool failed = mkdir(path, FOLDER_SEALED_MODE) && errno != EEXIST;

	work->has_begun = true;
	return work_fail(work, failed ? -errno : 0, "make", path);
}

int aside_make_stand_in(struct work *work)
{
	const char *aside = work->folder->aside;

	return make_sealed(work, aside)
		       ?: work_fail(work, folder_sync_beside(aside), "make",
				    aside);
}

void aside_drop_stand_in(const struct folder *folder)
{
	if (folder_is_sealed(folder->aside))
		folder_remove_sealed(folder->aside);
}

bool aside_has_directory(const struct folder *folder)
{
	ino_t aside = ino_of(folder->aside);

	if (!aside || !folder->ino || folder->state == FOLDER_COMPRESSED)
		return false;
	if (aside == folder->ino || ino_of(folder->dir) == folder->ino)
		return aside == folder->ino;
	/* All this has been copied to another disk, and has new numbers. */
	return !folder_is_sealed(folder->aside);
}

static int exchange(struct work *work)
{
	const struct folder *folder = work->folder;
	const char *const paths[] = { folder->dir, folder->aside };

	for (size_t i = 0; i < ARRAY_COUNT(paths); i++)
		folder_set_immutable(paths[i], false);

	int err = renameat2(AT_FDCWD, folder->dir, AT_FDCWD, folder->aside,
			    RENAME_EXCHANGE)
			  ? -errno
			  : 0;
	if (folder_is_sealed(folder->dir))
		folder_set_immutable(folder->dir, true);
	if (err == -EINVAL)
		return why_set(work->why, err,
			       "the filesystem of %s cannot exchange two names"
			       " in one step; use 'pleatfs import' or 'pleatfs"
			       " export' instead",
			       folder->dir);
	return work_fail(work, err ?: folder_sync_beside(folder->dir), "rename",
			 folder->dir);
}

static int seal(struct work *work, const char *path)
{
	return make_sealed(work, path)
		       ?: work_fail(work, folder_seal(path), "seal", path);
}

int aside_take(struct work *work, enum folder_state state)
{
	struct folder *folder = work->folder;
	bool is_aside = aside_has_directory(folder);
	int err = 0;

	if (!is_aside &&
	    !faccessat(AT_FDCWD, folder->aside, F_OK, AT_SYMLINK_NOFOLLOW) &&
	    !folder_is_sealed(folder->aside) &&
	    (folder->state == FOLDER_COMPRESSED || !folder->ino))
		return why_set(work->why, -EEXIST,
			       "%s is in the way; give it another name",
			       folder->aside);
	/* Someone may have taken an unmounted folder for an empty one. */
	if (!is_aside && !ino_of(folder->dir))
		err = seal(work, folder->dir);
	if (err)
		return err;
	folder->ino = ino_of(is_aside ? folder->aside : folder->dir);
	if (!folder->ino)
		return work_fail(work, -ENOTDIR, "open", folder->dir);
	err = seal(work, is_aside ? folder->dir : folder->aside);
	if (!err)
		err = work_enter(work, state);
	if (!err && !is_aside)
		err = exchange(work);
	if (!err && state != FOLDER_PLAIN)
		err = work_fail(work, folder_unseal(folder->aside), "open",
				folder->aside);
	return err;
}

static int move_stray(struct work *work, int from_fd, int to_fd,
		      const char *name)
{
	if (!strcmp(name, ".") || !strcmp(name, "..") ||
	    !renameat2(from_fd, name, to_fd, name, RENAME_NOREPLACE))
		return 0;
	return why_set(work->why, -errno,
		       "%s/%s was made while the folder was closed, and cannot"
		       " be moved into it (%m); rename or delete it, and run"
		       " this again",
		       work->folder->aside, name);
}

/* No mode stops root, and an owner may have opened the stand-in. */
static int move_strays(struct work *work)
{
	const struct folder *folder = work->folder;
	int err = folder_unseal(folder->aside);

	if (!err && folder_is_sealed(folder->dir))
		err = folder_unseal(folder->dir);
	if (err)
		return work_fail(work, err, "open", folder->aside);

	DIR *from = opendir(folder->aside);
	if (!from)
		return work_fail(work, -errno, "open", folder->aside);

	int to_fd = open(folder->dir, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	for (const struct dirent *entry; !err && (entry = readdir(from));)
		err = move_stray(work, dirfd(from), to_fd, entry->d_name);
	if (to_fd >= 0)
		close(to_fd);
	closedir(from);
	return err;
}

int aside_give_back(struct work *work)
{
	const struct folder *folder = work->folder;
	int err = 0;

	if (aside_has_directory(folder))
		err = make_sealed(work, folder->dir) ?: exchange(work);
	if (err)
		return err;
	err = folder_remove_sealed(folder->aside);
	if (err != -ENOTEMPTY)
		return work_fail(work, err, "remove", folder->aside);
	err = move_strays(work);
	if (!err)
		err = work_fail(work, folder_remove_sealed(folder->aside),
				"remove", folder->aside);
	return err ?: 1;
}
