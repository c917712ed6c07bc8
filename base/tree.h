/* An ordered map from a pair of integers to nodes embedded in other structs. */
#ifndef BASE_TREE_H
#define BASE_TREE_H

#include <bsd/sys/tree.h>
#include <stdint.h>

struct tree_node {
	RB_ENTRY(tree_node) links;
	uint64_t major, minor;
};

/* Empty when zeroed. */
RB_HEAD(tree, tree_node);

/* The key must not be in the tree. */
void tree_add(struct tree *tree, struct tree_node *node, uint64_t major,
	      uint64_t minor);
void tree_remove(struct tree *tree, struct tree_node *node);
struct tree_node *tree_find(struct tree *tree, uint64_t major, uint64_t minor);

/* The first node with this `major` and at least this `minor`, or NULL. */
struct tree_node *tree_from(struct tree *tree, uint64_t major, uint64_t minor);

/* Returns some node, or NULL if there is none. Use it to empty the tree. */
struct tree_node *tree_any(struct tree *tree);

#endif
