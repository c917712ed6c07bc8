#include "fs/trees/link_tally.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

struct tallied {
	struct tree_node node; /* by device and inode */
	uint64_t unseen_names, disk_bytes;
	char path[];
};

static void drop(struct link_tally *tally, struct tree_node *node)
{
	struct tallied *file = CONTAINER_OF(node, struct tallied, node);

	tally->count--;
	tally->disk_bytes -= file->disk_bytes;
	tree_remove(&tally->files, node);
	free(file);
}

int link_tally_add(struct link_tally *tally, const char *path,
		   const struct stat *status)
{
	if (S_ISDIR(status->st_mode) || status->st_nlink < 2)
		return 0;

	struct tree_node *node =
		tree_find(&tally->files, status->st_dev, status->st_ino);
	if (node && !--CONTAINER_OF(node, struct tallied, node)->unseen_names)
		drop(tally, node);
	if (node)
		return 1;

	size_t size = strlen(path) + 1;
	struct tallied *file = calloc(1, sizeof(*file) + size);
	if (!file)
		return -ENOMEM;
	file->unseen_names = status->st_nlink - 1;
	file->disk_bytes = status->st_blocks * S_BLKSIZE;
	memcpy(file->path, path, size);
	tree_add(&tally->files, &file->node, status->st_dev, status->st_ino);
	tally->count++;
	tally->disk_bytes += file->disk_bytes;
	return 0;
}

const char *link_tally_example(struct link_tally *tally)
{
	struct tree_node *node = tree_any(&tally->files);

	return node ? CONTAINER_OF(node, struct tallied, node)->path : NULL;
}

void link_tally_clear(struct link_tally *tally)
{
	for (struct tree_node *node; (node = tree_any(&tally->files));)
		drop(tally, node);
}
