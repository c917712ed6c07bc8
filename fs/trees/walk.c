#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "fs/trees/trees.h"

static int add_name(void *arg, const char *name)
{
	char *copy = strdup(name);
	int err = copy ? array_add(arg, &copy, sizeof(copy)) : -ENOMEM;

	if (err)
		free(copy);
	return err;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* After a failure, `listing` holds the names that were read before it. */
static int list(struct file_tree *tree, const char *path, struct array *listing)
{
	struct node dir;
	int err = file_tree_open(tree, path, S_IFDIR, &dir);

	if (err)
		return err;
	err = dir.ops->list(&dir, add_name, listing);
	node_close(&dir);
	if (listing->count)
		qsort(listing->items, listing->count, sizeof(char *), by_name);
	return err;
}

static int walk_from(struct file_tree *tree, const struct walker *walker,
		     const char *path, unsigned depth);

static int walk_inside(struct file_tree *tree, const struct walker *walker,
		       const char *path, unsigned depth)
{
	struct array listing = { 0 };
	int err = -ENAMETOOLONG;

	if (!depth && walker->only_name)
		err = add_name(&listing, walker->only_name);
	else if (depth < WALK_DEPTH_MAX)
		err = list(tree, path, &listing);

	char **names = listing.items;
	if (err)
		err = walker->fail(walker->arg, path, err);
	for (size_t i = 0; i < listing.count; i++) {
		char *child;

		if (!err && asprintf(&child, "%s/%s", path, names[i]) < 0)
			err = -ENOMEM;
		if (!err) {
			err = walk_from(tree, walker, child, depth + 1);
			free(child);
		}
		free(names[i]);
	}
	free(names);
	return err;
}

static int walk_from(struct file_tree *tree, const struct walker *walker,
		     const char *path, unsigned depth)
{
	struct stat status;
	int err = file_tree_stat(tree, path, &status);

	if (err)
		return walker->fail(walker->arg, path, err);
	err = walker->visit(walker->arg, path, &status);
	if (err || !S_ISDIR(status.st_mode))
		return MIN(err, 0);
	return walk_inside(tree, walker, path, depth);
}

int walk(struct file_tree *tree, const struct walker *walker)
{
	return walk_from(tree, walker, "", 0);
}

int walk_pass_over(void *arg, const char *path, int err)
{
	(void)arg;
	(void)path;
	return err == -ENOMEM ? err : 0;
}
