/*
 * The directories of a transfer. Each is made first and finished last, since
 * its mode could lock us out and its default ACL would be inherited. A move in
 * place into a volume, which checks no permissions, finishes each at once (T6).
 */
#include <stdlib.h>
#include <string.h>

#include "fs/transfer/state.h"

struct directory {
	struct directory *next;
	struct timespec atime, mtime; /* from before anything was removed */
	bool finished;
	char path[];
};

static int open_or_make(struct file_tree *tree, const char *path,
			struct node *out, bool *is_new_out)
{
	struct location at;
	int err = file_tree_open(tree, path, S_IFDIR, out);

	/* These mean that a file, a symlink or a socket has the name. */
	if (err == -ESTALE || err == -ELOOP || err == -ENXIO)
		return -EEXIST;
	if (err != -ENOENT)
		return err;
	*is_new_out = true;
	err = file_tree_reach(tree, path, &at);
	if (!err)
		err = at.dir->ops->make_directory(at.dir, at.name);
	return err ? err : file_tree_open(tree, path, S_IFDIR, out);
}

/*
 * A move that was killed while it removed files leaves one source directory
 * with the time of the last removal. The unfinished copy of that directory
 * still has the true time.
 */
static bool lost_its_time(const struct stat *from, const struct stat *to)
{
	return !compare_times(from->st_mtim, from->st_ctim) &&
	       compare_times(to->st_mtim, from->st_mtim) < 0 &&
	       (to->st_mode & ACCESSPERMS) == S_IRWXU;
}

static void open_up(struct node *dir)
{
	const struct stat open_to_us = { .st_mode =
						 dir->stat.st_mode | S_IRWXU };

	if (dir->stat.st_mode != open_to_us.st_mode)
		dir->ops->set(dir, &open_to_us, SET_MODE);
}

void directories_open_up(struct file_tree *tree, const char *path)
{
	struct node dir = { 0 };

	if (!file_tree_open(tree, path, S_IFDIR, &dir))
		open_up(&dir);
	node_close(&dir);
}

/* A failure here shows again, and is noted, when the directory is used. */
static void prepare(struct transfer *transfer, struct node *from,
		    struct node *to)
{
	if (transfer->move && !transfer->in_place &&
	    lost_its_time(&from->stat, &to->stat)) {
		from->stat.st_mtim = to->stat.st_mtim;
		from->ops->set(from, &from->stat, SET_ATIME | SET_MTIME);
	}
	open_up(to);
	if (compare_times(to->stat.st_mtim, from->stat.st_mtim))
		to->ops->set(to, &from->stat, SET_ATIME | SET_MTIME);
}

static int make(struct transfer *transfer, const char *path, struct stat *out)
{
	struct node from = { 0 }, to = { 0 };
	int err = file_tree_open(transfer->trees[FROM], path, S_IFDIR, &from);
	bool is_new = transfer->is_beginning;

	if (!err)
		err = open_or_make(transfer->trees[TO], path, &to, &is_new);
	if (!err && transfer_is_inward(transfer) && is_new)
		attributes_copy(transfer, path, &from, &to);
	else if (!err && transfer_is_inward(transfer))
		open_up(&from);
	else if (!err && *path)
		prepare(transfer, &from, &to);
	*out = from.stat;
	node_close(&from);
	node_close(&to);
	return err;
}

int directories_make(struct transfer *transfer, const char *path)
{
	struct stat status;

	return make(transfer, path, &status);
}

static bool finish(struct transfer *transfer, const struct directory *directory)
{
	const char *path = directory->path;
	uint64_t problem_count = transfer->problem_count;
	struct node from = { 0 }, to = { 0 };
	int err = file_tree_open(transfer->trees[FROM], path, S_IFDIR, &from);

	if (!err)
		err = file_tree_open(transfer->trees[TO], path, S_IFDIR, &to);
	from.stat.st_atim = directory->atime;
	from.stat.st_mtim = directory->mtime;
	if (err)
		transfer_fail(transfer, path, "attributes not kept", err);
	else
		attributes_copy(transfer, path, &from, &to);
	node_close(&from);
	node_close(&to);
	return transfer->problem_count == problem_count;
}

static int remember(struct transfer *transfer, const char *path,
		    const struct stat *status)
{
	size_t size = strlen(path) + 1;
	struct directory *directory = calloc(1, sizeof(*directory) + size);

	if (!directory)
		return -ENOMEM;
	directory->atime = status->st_atim;
	directory->mtime = status->st_mtim;
	memcpy(directory->path, path, size);
	directory->next = transfer->directories;
	transfer->directories = directory;
	return 0;
}

bool directories_enter(struct transfer *transfer, const char *path)
{
	struct stat status;
	int err = make(transfer, path, &status);

	if (!err && (*path || transfer->adopts_top))
		err = remember(transfer, path, &status);
	if (err == -EEXIST)
		transfer_note(transfer, path,
			      "not copied: the destination has a file or a"
			      " symlink of this name");
	else if (err)
		transfer_fail(transfer, path, "not copied", err);
	return !err;
}

void directories_finish(struct transfer *transfer)
{
	for (struct directory *at = transfer->directories;
	     at && transfer_goes_on(transfer); at = at->next)
		at->finished =
			transfer_is_inward(transfer) || finish(transfer, at);
}

void directories_remove(struct transfer *transfer)
{
	for (struct directory *at = transfer->directories;
	     at && transfer_goes_on(transfer); at = at->next) {
		if (!at->finished || !at->path[0])
			continue;

		int err = file_tree_remove(transfer->trees[FROM], at->path,
					   S_IFDIR);
		if (err && err != -ENOTEMPTY && err != -EEXIST)
			transfer_fail(transfer, at->path,
				      "copied, but not removed", err);
	}
}

void directories_clear(struct transfer *transfer)
{
	while (transfer->directories) {
		struct directory *next = transfer->directories->next;

		free(transfer->directories);
		transfer->directories = next;
	}
}
