/* Following paths, which is the same on both kinds of side. */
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
	/* Where seeking fails, reading will tell. */
	return MAX(found - found % PAGE_BYTES, (int64_t)offset);
}

static struct node *current_dir(struct side *side)
{
	if (side->dir.ops)
		return &side->dir;
	return side->landing_count
		       ? &side->landings[side->landing_count - 1].dir
		       : &side->top;
}

/* Only its owner may set a directory's times; for others that is no failure. */
static void finish_changes(struct side *side)
{
	struct node *dir = current_dir(side);

	if (side->dir_changed)
		dir->ops->set(dir, &side->dir_before, SET_ATIME | SET_MTIME);
	if (side->dir_changed && side->needs_flushes && !side->flush_err)
		side->flush_err = dir->ops->flush(dir);
	side->dir_changed = false;
}

/* Whether the first `known` bytes of `here` name `path` or a parent of it. */
static bool leads_to(const char *here, size_t known, const char *path,
		     size_t size)
{
	return known <= size && !memcmp(path, here, known) &&
	       (known == size || path[known] == '/');
}

/* Goes up to the last landing on the way to `path`. Gives its path's size. */
static size_t climb(struct side *side, const char *path, size_t size)
{
	finish_changes(side);
	node_close(&side->dir);
	side->dir_levels = 0;
	for (; side->landing_count; side->landing_count--) {
		struct landing *last = &side->landings[side->landing_count - 1];

		if (leads_to(side->dir_path, last->path_bytes, path, size))
			return last->path_bytes;
		node_close(&last->dir);
	}
	return 0;
}

static void return_to_top(struct side *side)
{
	climb(side, "", 0);
	free(side->dir_path);
	side->dir_path = NULL;
}

void side_close(struct side *side)
{
	if (!side)
		return;
	return_to_top(side);
	node_close(&side->top);
	free(side);
}

static void step_into(struct side *side, const struct node *child,
		      size_t path_bytes)
{
	node_close(&side->dir);
	if (++side->dir_levels < LANDING_LEVELS ||
	    side->landing_count == LANDINGS_MAX) {
		side->dir = *child;
		return;
	}
	side->landings[side->landing_count++] =
		(struct landing){ *child, path_bytes };
	side->dir_levels = 0;
}

/* Follows `dir_path`, from the end of its first `known` bytes. */
static int descend(struct side *side, size_t known)
{
	for (const char *names = side->dir_path + known; *names;) {
		char name[NAME_BYTES_MAX + 1];
		size_t size = strcspn(++names, "/");
		const struct node *dir = current_dir(side);
		struct node child;
		int err = meta_name_check(names, size);

		if (err)
			return err;
		*(char *)mempcpy(name, names, size) = '\0';
		err = dir->ops->open(dir, name, S_IFDIR, &child);
		if (err)
			return err;
		names += size;
		step_into(side, &child, names - side->dir_path);
	}
	return 0;
}

/* Goes to the directory that the first `size` bytes of `path` name. */
static int enter(struct side *side, const char *path, size_t size)
{
	const char *here = side->dir_path ?: "";
	size_t known = strlen(here);

	if (!leads_to(here, known, path, size))
		known = climb(side, path, size);
	else if (known == size)
		return 0;

	finish_changes(side);
	free(side->dir_path);
	side->dir_path = strndup(path, size);

	int err = side->dir_path ? descend(side, known) : -ENOMEM;
	if (err)
		return_to_top(side);
	return err;
}

static int locate(struct side *side, const char *path, struct spot *out)
{
	const char *slash = strrchr(path, '/');
	int err = enter(side, path, slash ? slash - path : 0);

	if (!slash)
		finish_changes(side);
	*out = (struct spot){ current_dir(side), slash ? slash + 1 : "." };
	return err;
}

int side_reach(struct side *side, const char *path, struct spot *out)
{
	int err = locate(side, path, out);
	struct node *dir = current_dir(side);

	if (err || side->dir_changed)
		return err;
	err = dir->ops->refresh(dir);
	side->dir_before = dir->stat;
	side->dir_changed = !err;
	return err;
}

int side_stat(struct side *side, const char *path, struct stat *out)
{
	struct spot at;
	int err = locate(side, path, &at);

	return err ? err : at.dir->ops->stat(at.dir, at.name, out);
}

int side_open(struct side *side, const char *path, mode_t type,
	      struct node *out)
{
	struct spot at;
	int err = locate(side, path, &at);

	return err ? err
		   : at.dir->ops->open(at.dir, at.name, type & S_IFMT, out);
}

int side_remove(struct side *side, const char *path, mode_t type)
{
	struct spot at;
	int err = side_reach(side, path, &at);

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

	/* Closing the top itself would close what the whole side holds. */
	struct node parent = *top;
	*top = child;
	node_close(&parent);
	return is_new && is_parent ? top->ops->set(top, &open_to_all, SET_MODE)
				   : 0;
}

int side_narrow(struct side *side, const char *path, bool make)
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
		err = narrow_once(&side->top, name, make, *path);
	}
	return err;
}

int side_sync(struct side *side)
{
	/* Whoever syncs is about to rely on names, so look them up afresh. */
	return_to_top(side);
	return side->flush_err ?: side->top.ops->sync(side);
}

const char *side_strerror(int err)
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
