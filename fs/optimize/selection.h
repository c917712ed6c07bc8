/* The files that `optimize` works on, chosen once, and their pages in order. */
#ifndef FS_OPTIMIZE_SELECTION_H
#define FS_OPTIMIZE_SELECTION_H

#include "fs/job/job.h"
#include "fs/optimize/linked_packs.h"
#include "fs/scan/scan.h"
#include "fs/volume/policies.h"

struct selection_rules {
	char **excludes; /* as in globs.h, for paths from the target */
	size_t exclude_count;
	int64_t older_than_s; /* by mtime; 0 for any age */
};

/* Stands for the level that each file's policy gives. */
enum { LEVEL_BY_POLICY = -1 };

/* Starts zeroed but for its first four members. */
struct selection {
	struct job *job;
	struct meta_db *db;
	struct volume_policies policies;
	int level;
	struct bitset chosen;	/* inodes */
	struct bitset left_out; /* left out under any one of their names */
	uint64_t chosen_files, left_out_files;
	uint64_t chosen_pages; /* at most */
	struct linked_pages linked;
	uint64_t last_run;	/* that a shared page was asked about in */
	uint32_t last_left_out; /* a bit for each page of that run */
};

int selection_make(struct selection *selection,
		   const struct selection_rules *rules);
void selection_release(struct selection *selection);

/* linked_skip(), for a page of a chosen file. */
int selection_skips(struct selection *selection,
		    const struct mapped_page *page);

/* Returns 1 if a file that is to be left alone maps the page. */
int selection_shares_left_out(struct selection *selection, struct page_ref ref);

struct page_scan {
	struct selection *selection;
	struct tree_cursor cursor;
	struct bitset linked_inos; /* already met */
	struct page_map map;
	struct page_slot next;
	uint64_t end_page; /* of the file that it is in */
	int level;	   /* for that file */
};

void page_scan_begin(struct page_scan *scan, struct selection *selection);

/* Returns 1 for a page, 0 at the end, and -EINTR if the job is to stop. */
int page_scan_next(struct page_scan *scan, struct mapped_page *out);

/* Makes the next call return `page` again. It must be the last one returned. */
void page_scan_put_back(struct page_scan *scan, const struct mapped_page *page);
void page_scan_end(struct page_scan *scan);

#endif
