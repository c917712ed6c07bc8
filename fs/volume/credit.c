#include "fs/volume/credit.h"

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

static struct credited_file *find_file(struct credits *credits, uint64_t ino)
{
	return (struct credited_file *)tree_find(&credits->files, ino, 0);
}

/* Call this after changing a file's ranges. It frees a file with none left. */
static void recount(struct credits *credits, struct credited_file *file)
{
	file->summary.pages += credits->ranges.total - credits->pages;
	credits->pages = credits->ranges.total;
	if (file->summary.pages)
		return;
	tree_remove(&credits->files, &file->node);
	free(file);
}

struct credit_summary credit_of_file(struct credits *credits, uint64_t ino)
{
	const struct credited_file *file = find_file(credits, ino);

	return file ? file->summary : (struct credit_summary){ 0 };
}

bool credit_find(struct credits *credits, uint64_t ino, uint64_t *page,
		 uint64_t *end_page)
{
	struct range found = { *page, *end_page };

	if (!ranges_find(&credits->ranges, ino, found, &found))
		return false;
	*page = MAX(*page, found.first);
	*end_page = MIN(*end_page, found.end);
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
	struct range pages = { offset / PAGE_BYTES,
			       howmany(offset + size, PAGE_BYTES) };
	struct credited_file *file = find_file(credits, ino);

	if (!file && (file = calloc(1, sizeof(*file))))
		tree_add(&credits->files, &file->node, ino, 0);
	if (!file)
		return -ENOMEM;

	int err = ranges_add(&credits->ranges, ino, pages);
	if (!err)
		file->summary.end_bytes =
			MAX(file->summary.end_bytes, offset + size);
	recount(credits, file);
	return err;
}

void credit_revoke(struct credits *credits, uint64_t ino, uint64_t page,
		   uint64_t end_page)
{
	struct credited_file *file = find_file(credits, ino);

	if (!file)
		return;
	ranges_remove(&credits->ranges, ino, (struct range){ page, end_page });
	if (end_page * PAGE_BYTES >= file->summary.end_bytes)
		file->summary.end_bytes =
			MIN(file->summary.end_bytes, page * PAGE_BYTES);
	recount(credits, file);
}

static bool would_split(struct credits *credits, uint64_t ino,
			struct range pages)
{
	struct range found;

	return ranges_find(&credits->ranges, ino, pages, &found) &&
	       found.first < pages.first && pages.end < found.end;
}

void credit_spend(struct credits *credits, uint64_t ino, uint64_t offset,
		  uint64_t size, bool has_spare)
{
	const struct credited_file *file = find_file(credits, ino);
	uint64_t end = offset + size;

	if (!file)
		return;

	bool may_go_on = has_spare && end < file->summary.end_bytes;
	struct range pages = { offset / PAGE_BYTES,
			       may_go_on ? end / PAGE_BYTES
					 : howmany(end, PAGE_BYTES) };
	if (!has_spare || credits->ranges.count < RANGES_MAX ||
	    !would_split(credits, ino, pages))
		credit_revoke(credits, ino, pages.first, pages.end);
}

void credits_clear(struct credits *credits)
{
	const struct tree_node *file;

	while ((file = tree_any(&credits->files)))
		credit_revoke(credits, file->major, 0,
			      FILE_BYTES_MAX / PAGE_BYTES);
}
