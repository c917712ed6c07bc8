#include "fs/stats/owners.h"

#include <stdlib.h>

#include "fs/stats/listing.h"

enum { OWNERS_MAX = 10000 };

struct owner {
	struct tree_node node; /* keyed by uid */
	uint64_t files, logical_bytes, stored_bytes;
	struct bitset shared_pages;
};

int owners_add_file(struct owners *owners, const struct meta_inode *inode,
		    struct why *why)
{
	struct tree_node *node = tree_find(&owners->by_uid, inode->uid, 0);
	struct owner *owner =
		node ? CONTAINER_OF(node, struct owner, node) : NULL;

	if (!owner && owners->count == OWNERS_MAX)
		return why_set(why, -E2BIG,
			       "files there have over %d owners; choose a"
			       " subdirectory",
			       OWNERS_MAX);
	if (!owner) {
		owner = calloc(1, sizeof(*owner));
		if (!owner)
			return -ENOMEM;
		tree_add(&owners->by_uid, &owner->node, inode->uid, 0);
		owners->count++;
	}
	owner->files++;
	owner->logical_bytes =
		MIN(owner->logical_bytes + inode->size, (uint64_t)INT64_MAX);
	owners->current = owner;
	return 0;
}

int owners_add_page(struct owners *owners, const struct mapped_page *page)
{
	struct owner *owner = owners->current;
	size_t before = owner->shared_pages.bytes;
	int is_new = page->shared ? bitset_add(&owner->shared_pages,
					       page_ref_number(page->ref))
				  : 1;

	owners->remembered_bytes += owner->shared_pages.bytes - before;
	if (is_new > 0)
		owner->stored_bytes += page->info.encoded_bytes;
	return MIN(is_new, 0);
}

static struct owner *take_any(struct tree *tree)
{
	struct tree_node *node = tree_any(tree);

	if (!node)
		return NULL;
	tree_remove(tree, node);
	return CONTAINER_OF(node, struct owner, node);
}

json_t *owners_finish(struct owners *owners)
{
	struct array rows = { 0 };
	int failed = 0;

	for (struct owner *owner; (owner = take_any(&owners->by_uid));) {
		json_t *row = json_pack(
			"{sI sI sI sI}", "uid", (json_int_t)owner->node.major,
			"files", (json_int_t)owner->files, "logical_bytes",
			(json_int_t)owner->logical_bytes, "stored_bytes",
			(json_int_t)owner->stored_bytes);

		if (!row || array_add(&rows, &row, sizeof(json_t *))) {
			json_decref(row);
			failed = true;
		}
		bitset_clear(&owner->shared_pages);
		free(owner);
	}
	*owners = (struct owners){ 0 };

	json_t *sorted = listing_sort(&rows);
	if (!failed)
		return sorted;
	json_decref(sorted);
	return NULL;
}
