#include "fs/volume/deletions.h"

#include <stdlib.h>

struct deletion {
	struct tree_node node; /* keyed by 0 and the ino */
	int64_t expected_ns;
};

static struct deletion *find(struct volume *volume, uint64_t ino)
{
	return (struct deletion *)tree_find(&volume->cache.deletions, 0, ino);
}

void deletion_expect(struct volume *volume, uint64_t ino)
{
	struct deletion *deletion = find(volume, ino);

	assert(volume_is_locked(volume));
	if (!deletion) {
		deletion = malloc(sizeof(*deletion));
		/* The file is still deleted, but nothing waits for it. */
		if (!deletion)
			return;
		tree_add(&volume->cache.deletions, &deletion->node, 0, ino);
	}
	deletion->expected_ns = monotonic_ns();
}

void deletion_end(struct volume *volume, uint64_t ino)
{
	struct deletion *deletion = find(volume, ino);

	if (deletion)
		tree_remove(&volume->cache.deletions, &deletion->node);
	free(deletion);
}

bool deletion_is_expected(struct volume *volume, int64_t since_ns)
{
	struct tree *tree = &volume->cache.deletions;

	for (struct tree_node *node = tree_from(tree, 0, 0); node;
	     node = tree_from(tree, 0, node->minor + 1))
		if (((struct deletion *)node)->expected_ns > since_ns)
			return true;
	return false;
}
