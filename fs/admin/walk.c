#include "fs/admin/walk.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct listing {
	char **names;
	size_t count, capacity;
};

static int add_name(void *arg, const char *name)
{
	struct listing *listing = arg;

	if (listing->count == listing->capacity) {
		size_t capacity = 2 * listing->capacity + 32;
		char **names =
			reallocarray(listing->names, capacity, sizeof(*names));

		if (!names)
			return -ENOMEM;
		listing->names = names;
		listing->capacity = capacity;
	}
	listing->names[listing->count] = strdup(name);
	if (!listing->names[listing->count])
		return -ENOMEM;
	listing->count++;
	return 0;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* A failure leaves the names that came before it. */
static int list(struct side *side, const char *path, struct listing *listing)
{
	struct node dir;
	int err = side_open(side, path, S_IFDIR, &dir);

	if (err)
		return err;
	err = dir.ops->list(&dir, add_name, listing);
	node_close(&dir);
	if (listing->count)
		qsort(listing->names, listing->count, sizeof(char *), by_name);
	return err;
}

static int walk_from(struct side *side, const struct walker *walker,
		     const char *path, unsigned depth);

static int walk_inside(struct side *side, const struct walker *walker,
		       const char *path, unsigned depth)
{
	struct listing listing = { 0 };
	int err = depth < WALK_DEPTH_MAX ? list(side, path, &listing)
					 : -ENAMETOOLONG;

	if (err)
		err = walker->fail(walker->arg, path, err);
	for (size_t i = 0; i < listing.count; i++) {
		char *child;

		if (!err &&
		    asprintf(&child, "%s/%s", path, listing.names[i]) < 0)
			err = -ENOMEM;
		if (!err) {
			err = walk_from(side, walker, child, depth + 1);
			free(child);
		}
		free(listing.names[i]);
	}
	free(listing.names);
	return err;
}

static int walk_from(struct side *side, const struct walker *walker,
		     const char *path, unsigned depth)
{
	struct stat status;
	int err = side_stat(side, path, &status);

	if (err)
		return walker->fail(walker->arg, path, err);
	err = walker->visit(walker->arg, path, &status);
	if (err || !S_ISDIR(status.st_mode))
		return MIN(err, 0);
	return walk_inside(side, walker, path, depth);
}

int walk(struct side *side, const struct walker *walker)
{
	return walk_from(side, walker, "", 0);
}
