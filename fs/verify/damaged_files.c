/* From bad pages to the byte ranges of every file that maps them. */
#include <stdlib.h>
#include <string.h>

#include "fs/scan/scan.h"
#include "fs/verify/checks.h"
#include "meta/audit.h"

enum {
	/*
	 * A range counts against the limit once more for each this many bytes
	 * of its path.
	 */
	PATH_BYTES_PER_RANGE = 256,
	/*
	 * Pieces are joined into ranges only after sorting, so this many are
	 * kept for each range that may be listed.
	 */
	PIECES_PER_RANGE = 16,
};

struct range {
	uint64_t ino, start, end; /* in bytes */
};

struct naming {
	const struct check *check;
	size_t limit, listed;
	uint32_t bad_pages; /* of the run in hand */
	struct array ranges, inos;
};

static int add_range(struct naming *naming, struct range range)
{
	struct range *ranges = naming->ranges.items;
	struct range *last =
		naming->ranges.count ? &ranges[naming->ranges.count - 1] : NULL;

	if (last && last->ino == range.ino && last->end == range.start)
		last->end = range.end;
	else if (naming->ranges.count / PIECES_PER_RANGE >= naming->limit)
		naming->check->findings->unlisted++;
	else
		return array_add(&naming->ranges, &range, sizeof(range));
	return 0;
}

static int add_extent(void *arg, const struct meta_extent *extent)
{
	struct naming *naming = arg;
	int err = 0;

	for (unsigned i = 0; !err && i < extent->count; i++) {
		uint64_t start = (extent->page + i) * PAGE_BYTES;

		if (extent->run == RUN_LOST ||
		    naming->bad_pages >> (extent->index + i) & 1)
			err = add_range(naming,
					(struct range){ extent->ino, start,
							start + PAGE_BYTES });
	}
	return err;
}

static int compare_ranges(const void *left, const void *right)
{
	const struct range *a = left, *b = right;

	if (a->ino != b->ino)
		return a->ino < b->ino ? -1 : 1;
	return (a->start > b->start) - (a->start < b->start);
}

/*
 * Gives the size of a file, or 0 if it is deleted and so has nothing to lose.
 */
static int reachable_bytes(struct meta_db *db, uint64_t ino, uint64_t *out)
{
	struct meta_inode inode;
	int err = meta_inode_get(db, ino, &inode);

	*out = 0;
	if (err)
		return err == -ENOENT ? 0 : err;
	if (inode.nlink)
		*out = inode.size;
	meta_inode_release(&inode);
	return 0;
}

/* Sorts and joins the ranges, cuts them to their files, and lists those. */
static int tidy_ranges(struct naming *naming)
{
	struct range *ranges = naming->ranges.items;
	size_t count = naming->ranges.count;
	uint64_t ino = 0, listed_ino = 0, size = 0;
	int err = 0;

	qsort(ranges, count, sizeof(*ranges), compare_ranges);
	naming->ranges.count = 0;
	for (size_t i = 0; !err && i < count; i++) {
		struct range range = ranges[i];

		if (range.ino != ino)
			err = reachable_bytes(naming->check->db, range.ino,
					      &size);
		ino = range.ino;
		range.end = MIN(range.end, size);
		if (err || range.start >= range.end)
			continue;
		err = add_range(naming, range);
		if (!err && ino != listed_ino)
			err = array_add(&naming->inos, &ino, sizeof(ino));
		listed_ino = ino;
	}
	return err;
}

static size_t first_range_of(const struct naming *naming, uint64_t ino)
{
	const struct range *ranges = naming->ranges.items;
	size_t low = 0, high = naming->ranges.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (ranges[middle].ino < ino)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int list_file(void *arg, uint64_t ino, const char *path)
{
	struct naming *naming = arg;
	const struct range *ranges = naming->ranges.items;
	struct findings *findings = naming->check->findings;

	for (size_t i = first_range_of(naming, ino);
	     i < naming->ranges.count && ranges[i].ino == ino; i++) {
		if (naming->listed >= naming->limit) {
			findings->unlisted++;
			continue;
		}
		naming->listed += 1 + strlen(path) / PATH_BYTES_PER_RANGE;

		json_t *item = json_pack(
			"{so sI sI}", "path", job_text(path), "offset",
			(json_int_t)ranges[i].start, "length",
			(json_int_t)(ranges[i].end - ranges[i].start));
		if (json_array_append_new(findings->damaged, item))
			return -ENOMEM;
	}
	return naming->check->progress->stop ? -EINTR : 0;
}

int verify_name_damage(const struct check *check, const struct array *bad,
		       size_t limit)
{
	const struct bad_run *runs = bad->items;
	struct naming naming = { .check = check, .limit = limit };
	int err = meta_each_extent_of_run(check->db, RUN_LOST, add_extent,
					  &naming);

	for (size_t i = 0; !err && i < bad->count; i++) {
		naming.bad_pages = runs[i].pages;
		err = meta_each_extent_of_run(check->db, runs[i].id, add_extent,
					      &naming);
	}
	if (!err && naming.ranges.count) {
		job_begin_step(check->progress, "naming damaged files", 0);
		err = tidy_ranges(&naming);
	}
	if (!err)
		err = paths_find(check->db, naming.inos.items,
				 naming.inos.count, list_file, &naming);
	free(naming.ranges.items);
	free(naming.inos.items);
	return err;
}
