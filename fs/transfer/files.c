/* Copying a batch of files, each under all its names. */
#include "fs/transfer/state.h"

static int compare_with(struct transfer *transfer, const struct item *item,
			const char *path, mode_t type)
{
	struct endpoint found = { 0 };
	int err = file_tree_open(transfer->trees[TO], path, type, &found.node);

	if (err)
		return err;
	/*
	 * After a failed write, the host's cache may hold bytes that the disk
	 * lacks.
	 */
	found.node.ops->uncache(&found.node);

	int match = contents_compare(transfer, &item->ends[FROM], &found);
	node_close(&found.node);
	return match;
}

/*
 * Decides what to do about a name that the destination already has (T3). If the
 * name is to be left alone, it notes why.
 */
static enum verdict judge_existing(struct transfer *transfer,
				   const struct item *item, const char *path,
				   const struct stat *found)
{
	const struct stat *source = &item->ends[FROM].node.stat;
	bool is_newer = compare_times(found->st_mtim, source->st_mtim) > 0;
	bool both_regular = S_ISREG(source->st_mode) && S_ISREG(found->st_mode);

	if (S_ISDIR(found->st_mode)) {
		transfer_note(transfer, path,
			      "not copied: the destination has a directory of"
			      " this name");
		return VERDICT_LEAVE;
	}
	/*
	 * A file with the source's size and time is compared, not replaced,
	 * because either of the two may be the damaged one (T4).
	 */
	bool is_outdated = !transfer->asked_to_move && !is_newer &&
			   !(both_regular && stat_same_version(source, found));
	if (is_outdated && both_regular)
		return VERDICT_REPLACE;

	int match = compare_with(transfer, item, path, found->st_mode);
	if (match == MATCH_SAME)
		return VERDICT_KEEP;
	if (is_outdated ||
	    (!is_newer && (match == MATCH_PART || match == MATCH_UNKNOWN)))
		return VERDICT_REPLACE;
	/*
	 * A copy that cannot be read, as when it has a damaged page, is
	 * replaced from the source.
	 */
	if (match < 0 && !transfer->asked_to_move && !is_newer)
		return VERDICT_REPLACE;
	if (match < 0)
		transfer_fail(transfer, path,
			      "cannot compare it with the destination's",
			      match);
	else
		transfer_note(transfer, path,
			      "not copied: the destination has %s file of this"
			      " name; rename or delete one of the two",
			      is_newer ? "a newer" : "another");
	return VERDICT_LEAVE;
}

/* `err` and `found` are from file_tree_stat() on the destination. */
static enum verdict judge(struct transfer *transfer, const struct item *item,
			  const char *path, int err, const struct stat *found)
{
	if (!err)
		return judge_existing(transfer, item, path, found);
	if (err == -ENOENT)
		return VERDICT_CREATE;
	transfer_fail(transfer, path, "not copied", err);
	return VERDICT_LEAVE;
}

static void open_item(struct transfer *transfer, struct item *item)
{
	const char *path = item->names->path;
	struct node *source = &item->ends[FROM].node;
	int err = file_tree_open(transfer->trees[FROM], path,
				 item->listed.st_mode, source);
	struct stat found;

	if (!err && (!stat_same_inode(&source->stat, &item->listed) ||
		     source->stat.st_nlink != item->listed.st_nlink))
		err = -ESTALE;
	if (err)
		transfer_fail(transfer, path, "not copied", err);
	else
		item->verdict =
			judge(transfer, item, path,
			      file_tree_stat(transfer->trees[TO], path, &found),
			      &found);
	if (item->verdict == VERDICT_LEAVE)
		node_close(source);
}

struct timespec transfer_time_of_damaged_copy(const struct stat *source)
{
	time_t mtime = source->st_mtime;

	return (struct timespec){ .tv_sec = mtime > 0 ? 0 : mtime - 1 };
}

/* Fills the draft. Returns false if it must not get its name. */
static bool fill_draft(struct transfer *transfer, struct item *item,
		       struct node *draft)
{
	struct node source = item->ends[FROM].node;
	uint64_t problem_count = transfer->problem_count;

	if (S_ISREG(source.stat.st_mode) && source.stat.st_size)
		attributes_copy_policy(transfer, &source, draft);
	if (S_ISREG(source.stat.st_mode) &&
	    !contents_copy(transfer, item, draft))
		return false;
	item->damaged = transfer->problem_count != problem_count;
	/* What is there already may be the last good copy. */
	if (item->damaged && item->verdict == VERDICT_REPLACE)
		return false;
	/*
	 * Give a damaged copy an old time, so that no later run takes it for a
	 * whole one (T1).
	 */
	if (item->damaged)
		source.stat.st_mtim =
			transfer_time_of_damaged_copy(&source.stat);
	attributes_copy(transfer, item->names->path, &source, draft);
	return true;
}

static int begin_draft(const struct node *source, const struct node *dir,
		       struct node *out)
{
	char target[TARGET_BYTES_MAX + 1];
	bool is_link = S_ISLNK(source->stat.st_mode);
	int err = is_link ? source->ops->read_link(source, target) : 0;

	return err
		       ?: dir->ops->begin_draft(dir, &source->stat,
						is_link ? target : NULL, out);
}

/* Leaves the copy open, if there is one. */
static void make_copy(struct transfer *transfer, struct item *item)
{
	const struct node *source = &item->ends[FROM].node;
	struct node *draft = &item->ends[TO].node;
	struct location at;
	int err = file_tree_reach(transfer->trees[TO], item->names->path, &at);

	if (!err)
		err = begin_draft(source, at.dir, draft);
	if (err) {
		transfer_fail(transfer, item->names->path, "not copied", err);
		return;
	}

	bool filled = fill_draft(transfer, item, draft);
	if (filled && item->verdict == VERDICT_REPLACE)
		err = at.dir->ops->remove(at.dir, at.name, S_IFREG);

	int end_err = draft->ops->end_draft(draft, at.dir,
					    filled && !err ? at.name : NULL);
	if (err || end_err)
		transfer_fail(transfer, item->names->path, "not copied",
			      err ?: end_err);
	if (!filled || err || end_err) {
		node_close(draft);
		return;
	}
	transfer->copied_files++;
	if (S_ISREG(source->stat.st_mode))
		transfer->copied_bytes += source->stat.st_size;
}

static void keep_copy(struct transfer *transfer, struct item *item)
{
	const struct node *source = &item->ends[FROM].node;
	struct node *copy = &item->ends[TO].node;
	struct file_tree *tree = transfer->trees[TO];
	const char *path = item->names->path;
	struct location at;
	/*
	 * The run that named the copy may have been killed before it flushed
	 * the directory, so have that flushed now.
	 */
	int err = tree->needs_flushes ? file_tree_reach(tree, path, &at) : 0;

	if (!err)
		err = file_tree_open(tree, path, source->stat.st_mode, copy);
	if (err) {
		transfer_fail(transfer, path, "not copied", err);
		return;
	}
	attributes_copy(transfer, path, source, copy);
	transfer->unchanged_files++;
}

static void link_copy(struct transfer *transfer, const struct item *item,
		      const char *path)
{
	const struct node *copy = &item->ends[TO].node;
	struct stat found;
	struct location at;
	int err = file_tree_stat(transfer->trees[TO], path, &found);

	if (!err && stat_same_inode(&found, &copy->stat))
		return;

	enum verdict verdict = judge(transfer, item, path, err, &found);
	if (verdict == VERDICT_LEAVE)
		return;
	/* As in fill_draft(), a damaged copy replaces nothing. */
	if (verdict != VERDICT_CREATE && item->damaged)
		return;
	err = file_tree_reach(transfer->trees[TO], path, &at);
	if (!err && verdict != VERDICT_CREATE)
		err = at.dir->ops->remove(at.dir, at.name, S_IFREG);
	if (!err)
		err = copy->ops->link(copy, at.dir, at.name);
	if (err)
		transfer_fail(transfer, path, "hard link not made", err);
}

/*
 * Notes a source that changed while it was copied. A move makes a stricter
 * check later instead.
 */
static void note_change(struct transfer *transfer, const struct item *item)
{
	struct node now = item->ends[FROM].node;

	if (now.ops->refresh(&now) ||
	    !stat_same_version(&now.stat, &item->ends[FROM].node.stat))
		transfer_note(transfer, item->names->path,
			      "it changed while it was copied; run this again");
}

static void flush_copy(struct transfer *transfer, const struct item *item)
{
	const struct node *copy = &item->ends[TO].node;
	int err = copy->tree->needs_flushes ? copy->ops->flush(copy) : 0;

	if (err)
		transfer_fail(transfer, item->names->path,
			      "cannot make the copy durable", err);
}

static void copy_item(struct transfer *transfer, struct item *item)
{
	struct node *copy = &item->ends[TO].node;
	uint64_t problem_count = transfer->problem_count;

	if (item->verdict == VERDICT_KEEP)
		keep_copy(transfer, item);
	else
		make_copy(transfer, item);
	if (!copy->ops)
		return;
	for (struct name *name = item->names->next; name; name = name->next)
		link_copy(transfer, item, name->path);
	if (!transfer->move) {
		note_change(transfer, item);
		flush_copy(transfer, item);
	}
	item->complete = transfer->problem_count == problem_count;
	item->copy = copy->stat;
	node_close(copy);
}

void transfer_copy_items(struct transfer *transfer)
{
	struct item *end = transfer->items + transfer->item_count, *item;

	for (item = transfer->items; item < end && transfer_goes_on(transfer);
	     item++)
		open_item(transfer, item);
	contents_load(transfer, FROM);
	for (item = transfer->items; item < end && transfer_goes_on(transfer);
	     item++) {
		uint64_t done_bytes =
			transfer->progress->done_bytes + item->listed.st_size;

		if (item->verdict != VERDICT_LEAVE)
			copy_item(transfer, item);
		if (!item->complete)
			node_close(&item->ends[FROM].node);
		transfer->progress->done_bytes = done_bytes;
	}
}
