/*
 * The names of each file that has several. They are gathered beforehand so
 * that a file is copied, linked and removed in one go: once one name is gone,
 * nothing in the source would tell a later run that the others belong with it.
 */
#include <stdlib.h>
#include <string.h>

#include "fs/transfer/state.h"

struct group {
	struct tree_node node; /* by device and inode */
	nlink_t links;
	struct name *names, **last; /* NULL once taken */
};

static struct name *new_name(const char *path)
{
	size_t size = strlen(path) + 1;
	struct name *name = calloc(1, sizeof(*name) + size);

	if (name)
		memcpy(name->path, path, size);
	return name;
}

void names_free(struct name *names)
{
	while (names) {
		struct name *next = names->next;

		free(names);
		names = next;
	}
}

static struct group *find(struct transfer *transfer, const struct stat *status)
{
	struct tree_node *node =
		tree_find(&transfer->linked, status->st_dev, status->st_ino);

	return node ? CONTAINER_OF(node, struct group, node) : NULL;
}

int links_add(struct transfer *transfer, const char *path,
	      const struct stat *status)
{
	if (status->st_nlink < 2)
		return 0;

	struct group *group = find(transfer, status);
	bool known = group;

	if (!known) {
		group = calloc(1, sizeof(*group));
		if (!group)
			return -ENOMEM;
		group->links = status->st_nlink;
		group->last = &group->names;
		tree_add(&transfer->linked, &group->node, status->st_dev,
			 status->st_ino);
	}
	*group->last = new_name(path);
	if (!*group->last)
		return -ENOMEM;
	group->last = &(*group->last)->next;
	return known;
}

int links_take(struct transfer *transfer, const char *path,
	       const struct stat *status, struct name **out)
{
	struct group *group = find(transfer, status);

	*out = NULL;
	if (group && !group->names)
		return 0;
	if (group ? group->links != status->st_nlink : status->st_nlink > 1)
		return -ESTALE;
	if (!group)
		return (*out = new_name(path)) ? 0 : -ENOMEM;
	*out = group->names;
	group->names = NULL;
	return 0;
}

void links_clear(struct transfer *transfer)
{
	struct tree_node *node;

	while ((node = tree_any(&transfer->linked))) {
		struct group *group = CONTAINER_OF(node, struct group, node);

		tree_remove(&transfer->linked, node);
		names_free(group->names);
		free(group);
	}
}
