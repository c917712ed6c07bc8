#include "base/tree.h"

#include <stddef.h>

static int compare(const struct tree_node *a, const struct tree_node *b)
{
	if (a->major != b->major)
		return a->major < b->major ? -1 : 1;
	return (a->minor > b->minor) - (a->minor < b->minor);
}

RB_GENERATE_INTERNAL(tree, tree_node, links, compare, /* NOLINT */
		     __attribute__((unused)) static)

void tree_add(struct tree *tree, struct tree_node *node, uint64_t major,
	      uint64_t minor)
{
	node->major = major;
	node->minor = minor;
	RB_INSERT(tree, tree, node);
}

void tree_remove(struct tree *tree, struct tree_node *node)
{
	RB_REMOVE(tree, tree, node);
}

struct tree_node *tree_find(struct tree *tree, uint64_t major, uint64_t minor)
{
	struct tree_node key = { .major = major, .minor = minor };

	return RB_FIND(tree, tree, &key);
}

struct tree_node *tree_from(struct tree *tree, uint64_t major, uint64_t minor)
{
	struct tree_node key = { .major = major, .minor = minor };
	struct tree_node *node = RB_NFIND(tree, tree, &key);

	return node && node->major == major ? node : NULL;
}

struct tree_node *tree_any(struct tree *tree)
{
	return RB_ROOT(tree);
}
