#include "fs/stats/usage.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/scan/scan.h"

/* The things that a scan can see more than once. */
enum recurring { LINKED_INODES, SHARED_PAGES, RECURRING_COUNT };

/*
 * A directory that is being summed. Whatever one tally has seen, those above it
 * have seen too. So it is recorded only in the deepest tally, and handed up
 * when that one closes.
 */
struct tally {
	char name[NAME_BYTES_MAX + 1];
	struct meta_counters sums;
	struct bitset seen[RECURRING_COUNT];
};

struct scanner {
	struct job *job;
	struct usage_scan *scan;
	struct page_map map;
	struct tally tallies[USAGE_DEPTH_MAX + 1]; /* by depth */
	size_t open;
};

static int check_memory(const struct scanner *scanner)
{
	const struct usage_scan *scan = scanner->scan;
	size_t bytes = (scan->owners ? scan->owners->remembered_bytes : 0) +
		       (scan->largest ? scan->largest->shared_pages.bytes : 0);

	for (size_t i = 0; i < scanner->open; i++)
		bytes += scanner->tallies[i].seen[LINKED_INODES].bytes +
			 scanner->tallies[i].seen[SHARED_PAGES].bytes;
	if (bytes <= scan->remembered_bytes_max)
		return 0;
	return why_set(&scanner->job->why, -E2BIG,
		       "too many pages or files there are shared for a mount to"
		       " count; choose a subdirectory, or unmount first");
}

/*
 * Records `number`, and returns how many tallies, from the top down, had seen
 * it.
 */
static int note_seen(struct scanner *scanner, enum recurring kind,
		     uint64_t number)
{
	struct tally *tallies = scanner->tallies;
	size_t seen = scanner->open - 1;
	int is_new = bitset_add(&tallies[seen].seen[kind], number);

	if (is_new <= 0)
		return is_new ? is_new : (int)scanner->open;

	int err = check_memory(scanner);
	if (err)
		return err;
	while (seen && !bitset_has(&tallies[seen - 1].seen[kind], number))
		seen--;
	return (int)seen;
}

/* Returns how many of the open tallies, from the top down, had this file. */
static int count_inode(struct scanner *scanner, const struct meta_inode *inode)
{
	struct meta_inode linked = *inode;
	int first = inode->nlink > 1
			    ? note_seen(scanner, LINKED_INODES, inode->ino)
			    : 0;

	linked.nlink = 1; /* the target may be a deleted file, still open */
	for (int i = first; i >= 0 && i < (int)scanner->open; i++)
		meta_inode_count(&linked, 1, &scanner->tallies[i].sums);
	return first;
}

static int count_page(struct scanner *scanner, int first,
		      const struct mapped_page *page)
{
	uint32_t bytes = page->info.encoded_bytes;
	int seen = page->shared ? note_seen(scanner, SHARED_PAGES,
					    page_ref_number(page->ref))
				: 0;

	if (seen < 0)
		return seen;
	for (size_t i = MAX(first, seen); i < scanner->open; i++) {
		uint64_t *sums = scanner->tallies[i].sums.of;

		sums[COUNTER_SHARED_BYTES] += page->shared ? bytes : 0;
		sums[COUNTER_PAGES + page->info.codec]++;
		sums[COUNTER_BYTES + page->info.codec] += bytes;
	}
	return 0;
}

/* For a page of a file that is seen for the first time. */
static int attribute_page(struct scanner *scanner,
			  const struct mapped_page *page)
{
	const struct usage_scan *scan = scanner->scan;
	int err = scan->owners ? owners_add_page(scan->owners, page) : 0;

	if (!err && scan->largest)
		err = largest_add_page(scan->largest, page);
	if (!err && page->shared && (scan->owners || scan->largest))
		err = check_memory(scanner);
	return err;
}

static int count_pages(struct scanner *scanner, const struct meta_inode *inode,
		       int first)
{
	struct job_progress *progress = &scanner->job->progress;
	struct mapped_page page = { .slot = { inode->ino, 0 } };

	for (; !progress->stop; page.slot.page++) {
		int err =
			page_map_find(&scanner->map, page.slot,
				      howmany(inode->size, PAGE_BYTES), &page);

		if (err <= 0)
			return err;
		err = count_page(scanner, first, &page);
		if (!err && !first)
			err = attribute_page(scanner, &page);
		if (err)
			return err;
		progress->done_bytes += page.info.plain_bytes;
	}
	return -EINTR;
}

static int count_file(struct scanner *scanner, const struct tree_cursor *at)
{
	const struct usage_scan *scan = scanner->scan;
	struct why *why = &scanner->job->why;
	int first = count_inode(scanner, &at->inode), err = 0;

	if (first < 0 || (size_t)first == scanner->open)
		return MIN(first, 0);
	if (!first && scan->owners)
		err = owners_add_file(scan->owners, &at->inode, why);
	if (!err)
		err = count_pages(scanner, &at->inode, first);
	if (!err && !first && scan->largest)
		err = largest_add_file(scan->largest, at, why);
	return err;
}

/* Closes tallies until `open` are left. Reports them unless `err` is set. */
static int close_tallies(struct scanner *scanner, size_t open, int err)
{
	struct usage_scan *scan = scanner->scan;

	while (scanner->open > open) {
		size_t depth = --scanner->open;
		struct tally *tally = &scanner->tallies[depth];

		if (!depth)
			scan->sums = tally->sums;
		else if (!err)
			err = scan->visit(scan->arg, depth, tally->name,
					  &tally->sums);
		for (int kind = 0; kind < RECURRING_COUNT; kind++)
			if (depth)
				bitset_absorb(&tally[-1].seen[kind],
					      &tally->seen[kind]);
			else
				bitset_clear(&tally->seen[kind]);
	}
	return err;
}

static int count_entry(struct scanner *scanner, struct tree_cursor *at)
{
	struct job *job = scanner->job;
	bool is_directory = S_ISDIR(at->inode.mode);
	int err = close_tallies(scanner, at->depth, 0);

	if (err)
		return err;
	if (!caller_may(&job->caller, job->volume, &at->inode,
			is_directory ? R_OK | X_OK : R_OK)) {
		scanner->scan->unreadable++;
		at->prune = true;
		return at->depth ? 0 : -EACCES;
	}
	if (is_directory && at->depth == TREE_CURSOR_DEPTH_MAX)
		return why_set(&job->why, -E2BIG,
			       "directories there are nested %d deep, which is"
			       " too deep to count",
			       TREE_CURSOR_DEPTH_MAX);
	if (!at->depth || (is_directory && at->depth <= scanner->scan->depth)) {
		struct tally *tally = &scanner->tallies[scanner->open++];

		*tally = (struct tally){ 0 };
		memcpy(tally->name, at->name, sizeof(tally->name));
	}
	if (!is_directory)
		return count_file(scanner, at);
	return scanner->scan->largest
		       ? largest_enter(scanner->scan->largest, at)
		       : 0;
}

int usage_scan(struct job *job, struct usage_scan *scan)
{
	struct volume_view view;
	int err = volume_view_open(job->volume, false, &view);

	if (err)
		return err;

	struct scanner scanner = { .job = job,
				   .scan = scan,
				   .map.db = view.db };
	struct tree_cursor cursor = { .db = view.db, .top = job->ino };

	job_begin_step(&job->progress, "counting", 0);
	while (!err && (err = tree_cursor_next(&cursor)) > 0)
		err = job->progress.stop ? -EINTR
					 : count_entry(&scanner, &cursor);
	tree_cursor_end(&cursor);
	volume_view_close(job->volume, &view);
	return close_tallies(&scanner, 0, err);
}
