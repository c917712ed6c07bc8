#include "fs/core/credit.h"

#include <errno.h>
#include <stdlib.h>

#include "base/format.h"
#include "base/util.h"

/* Past this many ranges, scattered writes leave their pages' credit alone. */
enum { RANGES_MAX = 1 << 18 };

struct credited_file {
	struct tree_node node;
	struct credit_summary summary;
};

/* The ranges of one file do not overlap. The node's minor key is the end. */
struct range {
	struct tree_node node;
	uint64_t first_page;
};

static struct credited_file *find_file(struct credits *credits, uint64_t ino)
{
	return (struct credited_file *)tree_find(&credits->files, ino, 0);
}

/* The first range that has any of the pages from `page` up to `end_page`. */
static struct range *find_range(struct credits *credits, uint64_t ino,
				uint64_t page, uint64_t end_page)
{
	struct range *range =
		(struct range *)tree_from(&credits->ranges, ino, page + 1);

	return range && page < end_page && range->first_page < end_page ? range
									: NULL;
}

static void add_range(struct credits *credits, struct credited_file *file,
		      struct range *range, uint64_t page, uint64_t end_page)
{
	range->first_page = page;
	tree_add(&credits->ranges, &range->node, file->node.major, end_page);
	credits->range_count++;
	credits->pages += end_page - page;
	file->summary.pages += end_page - page;
}

static void remove_range(struct credits *credits, struct credited_file *file,
			 struct range *range)
{
	tree_remove(&credits->ranges, &range->node);
	credits->range_count--;
	credits->pages -= range->node.minor - range->first_page;
	file->summary.pages -= range->node.minor - range->first_page;
}

struct credit_summary credit_of_file(struct credits *credits, uint64_t ino)
{
	const struct credited_file *file = find_file(credits, ino);

	return file ? file->summary : (struct credit_summary){ 0 };
}

bool credit_find(struct credits *credits, uint64_t ino, uint64_t *page,
		 uint64_t *end_page)
{
	const struct range *range = find_range(credits, ino, *page, *end_page);

	if (!range)
		return false;
	*page = MAX(*page, range->first_page);
	*end_page = MIN(*end_page, range->node.minor);
	return true;
}

uint64_t credit_lack(struct credits *credits, uint64_t ino, uint64_t page,
		     uint64_t end_page)
{
	uint64_t lack = end_page - page;

	for (uint64_t end = end_page; credit_find(credits, ino, &page, &end);
	     page = end, end = end_page)
		lack -= end - page;
	return lack;
}

int credit_grant(struct credits *credits, uint64_t ino, uint64_t offset,
		 uint64_t size)
{
	uint64_t page = offset / PAGE_BYTES;
	uint64_t end_page = howmany(offset + size, PAGE_BYTES);
	struct credited_file *file = find_file(credits, ino);
	struct range *merged = malloc(sizeof(*merged)), *old;

	if (merged && !file && (file = calloc(1, sizeof(*file))))
		tree_add(&credits->files, &file->node, ino, 0);
	if (!merged || !file) {
		free(merged);
		return -ENOMEM;
	}
	/* The new range takes in those that it overlaps or touches. */
	while ((old = find_range(credits, ino, page - !!page, end_page + 1))) {
		page = MIN(page, old->first_page);
		end_page = MAX(end_page, old->node.minor);
		remove_range(credits, file, old);
		free(old);
	}
	add_range(credits, file, merged, page, end_page);
	file->summary.end_bytes = MAX(file->summary.end_bytes, offset + size);
	return 0;
}

static bool is_strictly_inside(const struct range *range, uint64_t page,
			       uint64_t end_page)
{
	return range && range->first_page < page &&
	       end_page < range->node.minor;
}

void credit_revoke(struct credits *credits, uint64_t ino, uint64_t page,
		   uint64_t end_page)
{
	struct credited_file *file = find_file(credits, ino);
	struct range *range;

	if (!file)
		return;
	while ((range = find_range(credits, ino, page, end_page))) {
		uint64_t first = range->first_page, end = range->node.minor;
		struct range *tail = is_strictly_inside(range, page, end_page)
					     ? malloc(sizeof(*tail))
					     : range;

		if (!tail)
			return;
		remove_range(credits, file, range);
		if (first < page)
			add_range(credits, file, range, first, page);
		if (end_page < end)
			add_range(credits, file, tail, end_page, end);
		else if (first >= page)
			free(range);
	}
	if (end_page * PAGE_BYTES >= file->summary.end_bytes)
		file->summary.end_bytes =
			MIN(file->summary.end_bytes, page * PAGE_BYTES);
	if (!file->summary.pages) {
		tree_remove(&credits->files, &file->node);
		free(file);
	}
}

void credit_spend(struct credits *credits, uint64_t ino, uint64_t offset,
		  uint64_t size, bool has_spare)
{
	const struct credited_file *file = find_file(credits, ino);
	uint64_t page = offset / PAGE_BYTES, end = offset + size;

	if (!file)
		return;

	bool may_go_on = has_spare && end < file->summary.end_bytes;
	uint64_t end_page =
		may_go_on ? end / PAGE_BYTES : howmany(end, PAGE_BYTES);
	if (has_spare && credits->range_count >= RANGES_MAX &&
	    is_strictly_inside(find_range(credits, ino, page, end_page), page,
			       end_page))
		return;
	credit_revoke(credits, ino, page, end_page);
}

void credits_clear(struct credits *credits)
{
	const struct tree_node *file;

	while ((file = tree_any(&credits->files)))
		credit_revoke(credits, file->major, 0,
			      FILE_BYTES_MAX / PAGE_BYTES);
}
