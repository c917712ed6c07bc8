#include "fs/admin/usage.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fs/admin/bitset.h"
#include "fs/admin/descent.h"
#include "fs/admin/page_map.h"

/* A directory that is being summed. Only what can recur is remembered. */
struct tally {
	char *path;
	struct meta_counters sums;
	struct bitset linked_inos, shared_pages;
};

struct scanner {
	struct job *job;
	struct usage_scan *scan;
	struct page_map map;
	struct tally tallies[USAGE_DEPTH_MAX + 1]; /* by depth */
	size_t open;
};

/* How many of the open tallies, from the top down, have had this file. */
static int count_inode(struct scanner *scanner, const struct meta_inode *inode)
{
	struct meta_inode linked = *inode;

	linked.nlink = 1; /* the target itself may have none */
	for (size_t i = scanner->open; i > 0; i--) {
		struct tally *tally = &scanner->tallies[i - 1];
		int is_new = inode->nlink > 1 ? bitset_add(&tally->linked_inos,
							   inode->ino)
					      : 1;

		if (is_new <= 0)
			return is_new ? is_new : (int)i;
		meta_inode_count(&linked, 1, &tally->sums);
	}
	return 0;
}

static int count_page(struct tally *tally, const struct mapped_page *page)
{
	uint64_t *sums = tally->sums.of;

	if (page->shared) {
		int is_new = bitset_add(&tally->shared_pages,
					page_ref_number(page->ref));

		if (is_new <= 0)
			return is_new;
		sums[COUNTER_SHARED_BYTES] += page->info.encoded_bytes;
	}
	sums[COUNTER_PAGES + page->info.codec]++;
	sums[COUNTER_BYTES + page->info.codec] += page->info.encoded_bytes;
	return 0;
}

static int count_file(struct scanner *scanner, const struct meta_inode *inode)
{
	struct job_progress *progress = &scanner->job->progress;
	struct mapped_page page = { .slot = { inode->ino, 0 } };
	int first = count_inode(scanner, inode);

	if (first < 0 || (size_t)first == scanner->open)
		return MIN(first, 0);
	for (; !progress->stop; page.slot.page++) {
		int err =
			page_map_find(&scanner->map, page.slot,
				      howmany(inode->size, PAGE_BYTES), &page);

		if (err <= 0)
			return err;
		for (size_t i = first; i < scanner->open; i++)
			if (count_page(&scanner->tallies[i], &page))
				return -ENOMEM;
		progress->done_bytes += page.info.plain_bytes;
	}
	return -EINTR;
}

/* Closes tallies until `open` are left. Reports them unless `err` is set. */
static int close_tallies(struct scanner *scanner, size_t open, int err)
{
	struct usage_scan *scan = scanner->scan;

	while (scanner->open > open) {
		struct tally *tally = &scanner->tallies[--scanner->open];

		if (!scanner->open)
			scan->sums = tally->sums;
		else if (!err)
			err = scan->visit(scan->arg, tally->path, &tally->sums);
		free(tally->path);
		bitset_clear(&tally->linked_inos);
		bitset_clear(&tally->shared_pages);
	}
	return err;
}

static int count_entry(struct scanner *scanner, struct descent *at)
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
	if (!at->depth || (is_directory && at->depth <= scanner->scan->depth)) {
		char *path = strdup(at->path);

		if (!path)
			return -ENOMEM;
		scanner->tallies[scanner->open++] =
			(struct tally){ .path = path };
	}
	return is_directory ? 0 : count_file(scanner, &at->inode);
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
	struct descent descent = { .db = view.db, .top = job->ino };

	job_begin_step(&job->progress, "counting", 0);
	while (!err && (err = descent_next(&descent)) > 0)
		err = job->progress.stop ? -EINTR
					 : count_entry(&scanner, &descent);
	descent_end(&descent);
	volume_view_close(job->volume, &view);
	return close_tallies(&scanner, 0, err);
}
