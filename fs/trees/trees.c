/*
 * Resolves paths, in the same way for a tree on the host and one in a volume.
 */
#include "fs/trees/trees.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void node_close(struct node *node)
{
	if (node->ops)
		node->ops->close(node);
	node->ops = NULL;
}

bool node_is_sparse(const struct node *node)
{
	return node->stat.st_blocks * S_BLKSIZE < node->stat.st_size;
}

uint64_t node_next_data(const struct node *node, uint64_t offset)
{
	uint64_t size = node->stat.st_size;

	if (offset >= size || !node_is_sparse(node))
		return MIN(offset, size);

	int64_t found = node->ops->seek(node, offset, SEEK_DATA);
	if (found == -ENXIO || found >= (int64_t)size)
		return size;
	/* If the seek failed, assume data here. The read reports any error. */
	return MAX(found - found % PAGE_BYTES, (int64_t)offset);
}

static struct node *current_dir(struct file_tree *tree)
{
	if (tree->dir.ops)
		return &tree->dir;
	return tree->waypoint_count
		       ? &tree->waypoints[tree->waypoint_count - 1].dir
		       : &tree->top;
}

/*
 * Restores the times of the directory that was changed. Only its owner may set
 * them, so a failure to do that is ignored.
 */
static void finish_changes(struct file_tree *tree)
{
	struct node *dir = current_dir(tree);

	if (tree->dir_changed)
		dir->ops->set(dir, &tree->dir_before, SET_ATIME | SET_MTIME);
	if (tree->dir_changed && tree->needs_flushes && !tree->flush_err)
		tree->flush_err = dir->ops->flush(dir);
	tree->dir_changed = false;
}

/* Whether the first `known` bytes of `here` name `path` or a parent of it. */
static bool leads_to(const char *here, size_t known, const char *path,
		     size_t size)
{
	return known <= size && !memcmp(path, here, known) &&
	       (known == size || path[known] == '/');
}

/*
 * Goes up to the deepest waypoint that is on the way to `path`, and returns the
 * length of that waypoint's path.
 */
static size_t climb(struct file_tree *tree, const char *path, size_t size)
{
	finish_changes(tree);
	node_close(&tree->dir);
	tree->dir_levels = 0;
	for (; tree->waypoint_count; tree->waypoint_count--) {
		struct waypoint *last =
			&tree->waypoints[tree->waypoint_count - 1];

		if (leads_to(tree->dir_path, last->path_bytes, path, size))
			return last->path_bytes;
		node_close(&last->dir);
	}
	return 0;
}

static void return_to_top(struct file_tree *tree)
{
	climb(tree, "", 0);
	free(tree->dir_path);
	tree->dir_path = NULL;
}

void file_tree_close(struct file_tree *tree)
{
	if (!tree)
		return;
	return_to_top(tree);
	node_close(&tree->top);
	free(tree);
}

static void step_into(struct file_tree *tree, const struct node *child,
		      size_t path_bytes)
{
	node_close(&tree->dir);
	if (++tree->dir_levels < WAYPOINT_LEVELS ||
	    tree->waypoint_count == WAYPOINTS_MAX) {
		tree->dir = *child;
		return;
	}
	tree->waypoints[tree->waypoint_count++] =
		(struct waypoint){ *child, path_bytes };
	tree->dir_levels = 0;
}

/* Follows `dir_path`, from the end of its first `known` bytes. */
static int descend(struct file_tree *tree, size_t known)
{
	for (const char *names = tree->dir_path + known; *names;) {
		char name[NAME_BYTES_MAX + 1];
		size_t size = strcspn(++names, "/");
		const struct node *dir = current_dir(tree);
		struct node child;
		int err = meta_name_check(names, size);

		if (err)
			return err;
		*(char *)mempcpy(name, names, size) = '\0';
		err = dir->ops->open(dir, name, S_IFDIR, &child);
		if (err)
			return err;
		names += size;
		step_into(tree, &child, names - tree->dir_path);
	}
	return 0;
}

/* Goes to the directory that the first `size` bytes of `path` name. */
static int enter(struct file_tree *tree, const char *path, size_t size)
{
	const char *here = tree->dir_path ?: "";
	size_t known = strlen(here);

	if (!leads_to(here, known, path, size))
		known = climb(tree, path, size);
	else if (known == size)
		return 0;

	finish_changes(tree);
	free(tree->dir_path);
	tree->dir_path = strndup(path, size);

	int err = tree->dir_path ? descend(tree, known) : -ENOMEM;
	if (err)
		return_to_top(tree);
	return err;
}

static int locate(struct file_tree *tree, const char *path,
		  struct location *out)
{
	const char *slash = strrchr(path, '/');
	int err = enter(tree, path, slash ? slash - path : 0);

	if (!slash)
		finish_changes(tree);
	*out = (struct location){ current_dir(tree), slash ? slash + 1 : "." };
	return err;
}

int file_tree_reach(struct file_tree *tree, const char *path,
		    struct location *out)
{
	int err = locate(tree, path, out);
	struct node *dir = current_dir(tree);

	if (err || tree->dir_changed)
		return err;
	err = dir->ops->refresh(dir);
	tree->dir_before = dir->stat;
	tree->dir_changed = !err;
	return err;
}

int file_tree_stat(struct file_tree *tree, const char *path, struct stat *out)
{
	struct location at;
	int err = locate(tree, path, &at);

	return err ? err : at.dir->ops->stat(at.dir, at.name, out);
}

int file_tree_open(struct file_tree *tree, const char *path, mode_t type,
		   struct node *out)
{
	struct location at;
	int err = locate(tree, path, &at);

	return err ? err
		   : at.dir->ops->open(at.dir, at.name, type & S_IFMT, out);
}

int file_tree_remove(struct file_tree *tree, const char *path, mode_t type)
{
	struct location at;
	int err = file_tree_reach(tree, path, &at);

	return err ? err : at.dir->ops->remove(at.dir, at.name, type);
}

static int narrow_once(struct node *top, const char *name, bool make,
		       bool is_parent)
{
	const struct stat open_to_all = { .st_mode = 0755 };
	struct node child;
	struct stat found;
	int err = top->ops->stat(top, name, &found);
	bool is_new = err == -ENOENT && make;

	if (is_new)
		err = top->ops->make_directory(top, name);
	else if (!err && !S_ISDIR(found.st_mode))
		err = -ENOTDIR;
	if (!err)
		err = top->ops->open(top, name, S_IFDIR, &child);
	if (err)
		return err;

	/*
	 * Close a copy of the node. Closing the top node itself would also
	 * release what the whole tree holds.
	 */
	struct node parent = *top;
	*top = child;
	node_close(&parent);
	return is_new && is_parent ? top->ops->set(top, &open_to_all, SET_MODE)
				   : 0;
}

int file_tree_narrow(struct file_tree *tree, const char *path, bool make)
{
	int err = 0;

	while (!err && *path) {
		char name[NAME_BYTES_MAX + 1];
		size_t size = strcspn(++path, "/");

		err = meta_name_check(path, size);
		if (err)
			break;
		*(char *)mempcpy(name, path, size) = '\0';
		path += size;
		err = narrow_once(&tree->top, name, make, *path);
	}
	return err;
}

int file_tree_sync(struct file_tree *tree)
{
	/*
	 * The caller is about to rely on names, so forget the open directories
	 * and look them up again.
	 */
	return_to_top(tree);
	return tree->flush_err ?: tree->top.ops->sync(tree);
}

const char *file_tree_strerror(int err)
{
	switch (err) {
	case -ESTALE:
		return "it changed meanwhile";
	case -ETXTBSY:
		return "a program has it open for writing";
	case -ENOLCK:
		return "cannot tell whether a program is writing to it; that "
		       "takes"
		       " its owner or root, and a filesystem with leases";
	case -EXDEV:
		return "another filesystem is mounted there";
	case -EDEADLK:
		return "it is the store itself";
	case -EALREADY:
		return "it is a store that is mounted or in use";
	default:
		return strerror(-err);
	}
}
