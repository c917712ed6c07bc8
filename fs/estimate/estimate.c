#include "fs/estimate/estimate.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/tree.h"
#include "fs/estimate/sample.h"
#include "fs/store/reserve.h"
#include "fs/trees/trees.h"

/* What rows take in the database and its copy, fitted to real stores. */
enum {
	INODE_ROW_BYTES = 75,
	NAME_ROW_BYTES = 45,
	NAME_COPIES = 3,
	EXTENT_ROW_BYTES = 50,
	PAGE_ROW_BYTES = 21,
};

enum { FOLDERS_SHOWN = 10, WORTHWHILE_PERCENT = 10 };

struct sums {
	uint64_t files, logical_bytes, disk_bytes;
	/* Of those, what stays on the disk for hard links outside the tree. */
	uint64_t linked_files, linked_bytes;
	uint64_t data_bytes; /* not counting holes */
	uint64_t row_bytes;  /* metadata, not counting the pages' rows */
	struct sample_tally sampled;
};

/* A subdirectory of the top, or the top's own files. */
struct folder {
	struct folder *next;
	struct sums sums;
	uint64_t written_bytes, optimized_bytes;
	char name[NAME_BYTES_MAX + 1];
};

/* A file with several names. */
struct linked_file {
	struct tree_node node;
	uint64_t unseen_names;
	struct sums *sums; /* that count it, if any */
	uint64_t disk_bytes;
};

struct estimate {
	struct file_tree *tree;
	struct sample *sample;
	struct job_progress *progress;
	struct folder top; /* followed by the others, the latest first */
	struct tree linked;
	uint64_t skipped;
	struct why first_skipped;
};

static int skip(void *arg, const char *path, int err)
{
	struct estimate *estimate = arg;

	if (err == -ENOMEM)
		return err;
	if (!estimate->skipped++)
		why_set(&estimate->first_skipped, err, "%s: %s",
			*path ? path + 1 : ".", file_tree_strerror(err));
	return 0;
}

/* Where the data that starts in the page at `offset` ends. */
static uint64_t data_end(const struct node *file, uint64_t offset)
{
	int64_t size = file->stat.st_size;
	int64_t data = node_is_sparse(file)
			       ? file->ops->seek(file, offset, SEEK_DATA)
			       : -1;
	int64_t hole = data < 0 ? -1 : file->ops->seek(file, data, SEEK_HOLE);

	return hole > data && hole < size ? MIN(roundup(hole, PAGE_BYTES), size)
					  : size;
}

static int add_ranges(struct estimate *estimate, struct sums *sums,
		      const char *path, const struct node *file)
{
	struct sample_range range = { .path = path,
				      .file_bytes = file->stat.st_size,
				      .offset = node_next_data(file, 0),
				      .tally = &sums->sampled };
	int err = 0;

	while (!err && range.offset < range.file_bytes) {
		range.size = data_end(file, range.offset) - range.offset;
		sums->data_bytes += range.size;
		sums->row_bytes += EXTENT_ROW_BYTES;
		err = sample_add(estimate->sample, &range);
		range.offset = node_next_data(file, range.offset + range.size);
	}
	return err;
}

static int add_file(struct estimate *estimate, struct sums *sums,
		    const char *path)
{
	struct node file;
	int err = file_tree_open(estimate->tree, path, S_IFREG, &file);

	if (err)
		return err;
	err = file.unreadable ? -EACCES
			      : add_ranges(estimate, sums, path, &file);
	if (!err) {
		sums->files++;
		sums->logical_bytes += file.stat.st_size;
		estimate->progress->done_bytes += file.stat.st_size;
	}
	node_close(&file);
	return err;
}

static struct linked_file *find_linked(struct estimate *estimate,
				       const struct stat *status)
{
	return (struct linked_file *)tree_find(&estimate->linked,
					       status->st_dev, status->st_ino);
}

/* Returns 1 if another name of this file has been counted. */
static int note_link(struct estimate *estimate, const struct stat *status)
{
	if (S_ISDIR(status->st_mode) || status->st_nlink < 2)
		return 0;

	struct linked_file *file = find_linked(estimate, status);
	if (file && file->unseen_names == 1 && file->sums) {
		file->sums->linked_files--;
		file->sums->linked_bytes -= file->disk_bytes;
	}
	if (file) {
		file->unseen_names -= file->unseen_names > 0;
		return 1;
	}

	file = calloc(1, sizeof(*file));
	if (!file)
		return -ENOMEM;
	file->unseen_names = status->st_nlink - 1;
	tree_add(&estimate->linked, &file->node, status->st_dev,
		 status->st_ino);
	return 0;
}

/* A file counts as linked from outside until all its names have been seen. */
static void count_linked(struct estimate *estimate, struct sums *sums,
			 const struct stat *status)
{
	struct linked_file *file = find_linked(estimate, status);

	if (!file || !S_ISREG(status->st_mode))
		return;
	file->sums = sums;
	file->disk_bytes = status->st_blocks * S_BLKSIZE;
	sums->linked_files++;
	sums->linked_bytes += file->disk_bytes;
}

static struct folder *folder_for(struct estimate *estimate, const char *path,
				 const struct stat *status)
{
	if (*path && strchr(path + 1, '/'))
		return estimate->top.next;
	if (!*path || !S_ISDIR(status->st_mode))
		return &estimate->top;

	struct folder *folder = calloc(1, sizeof(*folder));
	if (!folder)
		return NULL;
	memcpy(folder->name, path + 1, strnlen(path + 1, NAME_BYTES_MAX));
	folder->next = estimate->top.next;
	return estimate->top.next = folder;
}

static int visit(void *arg, const char *path, const struct stat *status)
{
	struct estimate *estimate = arg;
	struct folder *folder = folder_for(estimate, path, status);
	int err = folder ? note_link(estimate, status) : -ENOMEM;

	if (err < 0 || estimate->progress->stop)
		return err < 0 ? err : -EINTR;

	struct sums *sums = &folder->sums;
	sums->row_bytes +=
		NAME_ROW_BYTES + NAME_COPIES * strlen(basename(path));
	if (err)
		return 0;
	if (S_ISREG(status->st_mode))
		err = add_file(estimate, sums, path);
	if (err)
		return skip(estimate, path, err);
	sums->disk_bytes += status->st_blocks * S_BLKSIZE;
	count_linked(estimate, sums, status);
	sums->row_bytes += INODE_ROW_BYTES;
	if (S_ISLNK(status->st_mode))
		sums->row_bytes += status->st_size;
	return 0;
}

static double share(uint64_t part, uint64_t whole)
{
	return whole ? (double)part / (double)whole : 0;
}

/*
 * Projects a folder's sizes from its sample. If none of its data was sampled,
 * that data is assumed not to compress.
 */
static void project(struct folder *folder)
{
	const struct sums *sums = &folder->sums;
	const struct sample_tally *sampled = &sums->sampled;
	double scale = share(sums->data_bytes, sampled->plain_bytes);
	double unique =
		1 - share(sampled->repeated_bytes, sampled->probed_bytes);
	uint64_t page_rows = sampled->pages * PAGE_ROW_BYTES;
	uint64_t fixed = sums->row_bytes + (scale ? 0 : sums->data_bytes);

	folder->written_bytes =
		fixed + scale * (double)(sampled->written_bytes + page_rows);
	folder->optimized_bytes =
		fixed +
		scale * unique * (double)(sampled->solid_bytes + page_rows);
}

static void add_sums(struct sums *to, const struct sums *from)
{
	to->files += from->files;
	to->logical_bytes += from->logical_bytes;
	to->disk_bytes += from->disk_bytes;
	to->linked_files += from->linked_files;
	to->linked_bytes += from->linked_bytes;
	to->data_bytes += from->data_bytes;
	to->row_bytes += from->row_bytes;
	to->sampled.plain_bytes += from->sampled.plain_bytes;
	to->sampled.written_bytes += from->sampled.written_bytes;
	to->sampled.solid_bytes += from->sampled.solid_bytes;
	to->sampled.pages += from->sampled.pages;
	to->sampled.probed_bytes += from->sampled.probed_bytes;
	to->sampled.repeated_bytes += from->sampled.repeated_bytes;
}

static int64_t gain_bytes(const struct folder *folder)
{
	return (int64_t)(folder->sums.disk_bytes - folder->sums.linked_bytes -
			 folder->optimized_bytes);
}

static bool is_worthwhile(const struct folder *folder, int64_t cost_bytes)
{
	return gain_bytes(folder) - cost_bytes >
	       (int64_t)folder->sums.disk_bytes / (100 / WORTHWHILE_PERCENT);
}

static json_t *describe(const struct folder *folder)
{
	return json_pack("{sI sI sI sI sI sI sI}", "files",
			 (json_int_t)folder->sums.files, "logical_bytes",
			 (json_int_t)folder->sums.logical_bytes, "disk_bytes",
			 (json_int_t)folder->sums.disk_bytes, "linked_files",
			 (json_int_t)folder->sums.linked_files, "linked_bytes",
			 (json_int_t)folder->sums.linked_bytes, "written_bytes",
			 (json_int_t)folder->written_bytes, "optimized_bytes",
			 (json_int_t)folder->optimized_bytes);
}

/* Takes the folder that gains most off the list. NULL if none is worth it. */
static struct folder *take_best(struct folder **list)
{
	struct folder **best = NULL;

	for (; *list; list = &(*list)->next)
		if (is_worthwhile(*list, 0) &&
		    (!best || gain_bytes(*list) >= gain_bytes(*best)))
			best = list;
	if (!best)
		return NULL;

	struct folder *folder = *best;
	*best = folder->next;
	return folder;
}

static json_t *describe_best(struct estimate *estimate)
{
	json_t *list = json_array();
	struct folder *folder;

	while (list && json_array_size(list) < FOLDERS_SHOWN &&
	       (folder = take_best(&estimate->top.next))) {
		json_t *entry = describe(folder);

		json_object_set_new(entry, "name", job_text(folder->name));
		json_array_append_new(list, entry);
		free(folder);
	}
	return list;
}

static json_t *report(struct estimate *estimate)
{
	struct folder all = { 0 };

	for (struct folder *at = &estimate->top; at; at = at->next) {
		project(at);
		add_sums(&all.sums, &at->sums);
	}
	project(&all);

	json_t *result = describe(&all);
	json_t *more = json_pack(
		"{sI sI sb so sI so}", "reserve_bytes",
		(json_int_t)RESERVE_BYTES, "sampled_bytes",
		(json_int_t)estimate->progress->done_bytes, "worthwhile",
		is_worthwhile(&all, RESERVE_BYTES), "directories",
		describe_best(estimate), "skipped",
		(json_int_t)estimate->skipped, "first_skipped",
		estimate->skipped ? job_text(estimate->first_skipped.text)
				  : json_null());

	if (!json_object_update_new(result, more))
		return result;
	json_decref(result);
	return NULL;
}

static void release(struct estimate *estimate)
{
	struct tree_node *node;

	while ((node = tree_any(&estimate->linked))) {
		tree_remove(&estimate->linked, node);
		free(node);
	}
	while (estimate->top.next) {
		struct folder *folder = estimate->top.next;

		estimate->top.next = folder->next;
		free(folder);
	}
	sample_free(estimate->sample);
	file_tree_close(estimate->tree);
}

int estimate_run(const char *path, const struct policy *policy,
		 struct job_progress *progress, json_t **result_out,
		 struct why *why)
{
	struct estimate estimate = { .sample = sample_new(),
				     .progress = progress };
	const struct walker walker = { .visit = visit,
				       .fail = skip,
				       .arg = &estimate };
	int err = estimate.sample
			  ? file_tree_open_host(path, NULL, &estimate.tree)
			  : -ENOMEM;

	job_begin_step(progress, "listing", 0);
	if (!err)
		err = walk(estimate.tree, &walker);
	if (!err)
		err = sample_measure(estimate.sample, path, policy, progress);
	if (!err && !(*result_out = report(&estimate)))
		err = -ENOMEM;
	release(&estimate);
	if (err == -EINTR)
		return why_set(why, err, "interrupted");
	return err ? why_set(why, err, "cannot read %s: %s", path,
			     strerror(-err))
		   : 0;
}
