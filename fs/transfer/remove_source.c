/* Removing the sources of a batch, in the order that T2 demands. */
#include "fs/transfer/state.h"

static int open_copy(struct transfer *transfer, struct item *item)
{
	struct node *copy = &item->ends[TO].node;
	int err = file_tree_open(transfer->trees[TO], item->names->path,
				 item->copy.st_mode, copy);

	if (!err)
		err = copy->ops->flush(copy);
	if (!err)
		copy->ops->uncache(copy);
	return err;
}

static void leave(struct item *item)
{
	item->complete = false;
	node_close(&item->ends[FROM].node);
	node_close(&item->ends[TO].node);
}

static bool names_file(struct file_tree *tree, const char *path,
		       const struct stat *file)
{
	struct stat found;

	return !file_tree_stat(tree, path, &found) &&
	       stat_same_inode(&found, file) && stat_same_version(&found, file);
}

static bool all_name_file(struct file_tree *tree, const struct name *names,
			  const struct stat *file)
{
	while (names && names_file(tree, names->path, file))
		names = names->next;
	return !names;
}

/*
 * Removes a copy that this run made and that is stale or bad, since by T3 it
 * would block the next run. The copy stays if the source is gone.
 */
static void remove_bad_copy(struct transfer *transfer, const struct item *item)
{
	struct stat source;

	for (struct name *name = item->names; name; name = name->next)
		if (item->verdict != VERDICT_KEEP &&
		    !file_tree_stat(transfer->trees[FROM], name->path,
				    &source) &&
		    names_file(transfer->trees[TO], name->path, &item->copy))
			file_tree_remove(transfer->trees[TO], name->path,
					 S_IFREG);
}

/* Returns 0, or an errno that says why the source must not be removed. */
static int check_source(struct transfer *transfer, const struct item *item)
{
	const struct node *source = &item->ends[FROM].node;
	struct node now = *source;
	int err = source->ops->check_writers(source);

	if (err)
		return err;
	if (now.ops->refresh(&now) ||
	    compare_times(now.stat.st_ctim, source->stat.st_ctim) ||
	    !all_name_file(transfer->trees[FROM], item->names, &source->stat))
		return -ESTALE;
	return 0;
}

static const char *reason_to_keep_source(struct transfer *transfer,
					 const struct item *item)
{
	int match =
		contents_compare(transfer, &item->ends[FROM], &item->ends[TO]);
	/*
	 * Check the source after the comparison, since that can take a long
	 * time.
	 */
	int err = check_source(transfer, item);

	if (err)
		return file_tree_strerror(err);
	if (match < 0)
		return file_tree_strerror(match);
	if (match != MATCH_SAME)
		return "the copy did not read back the same";
	if (!stat_same_inode(&item->ends[TO].node.stat, &item->copy) ||
	    !all_name_file(transfer->trees[TO], item->names, &item->copy))
		return "the copy changed meanwhile";
	return NULL;
}

static void refuse(struct transfer *transfer, struct item *item,
		   const char *reason)
{
	transfer_note(transfer, item->names->path, "not moved: %s", reason);
	remove_bad_copy(transfer, item);
	leave(item);
}

static void remove_source(struct transfer *transfer, const struct item *item)
{
	for (struct name *name = item->names; name; name = name->next) {
		int err = file_tree_remove(transfer->trees[FROM], name->path,
					   item->listed.st_mode);

		if (err) {
			transfer_fail(transfer, name->path,
				      "copied, but not removed", err);
			return;
		}
	}
	transfer->removed_files++;
}

static void prepare(struct transfer *transfer, struct item *item)
{
	/* A write through an old mapping need not change the file's times. */
	int err = check_source(transfer, item);

	if (err == -ENOLCK) {
		transfer_fail(transfer, item->names->path,
			      "copied, but not removed", err);
		leave(item);
		return;
	}
	if (err) {
		refuse(transfer, item, file_tree_strerror(err));
		return;
	}
	err = open_copy(transfer, item);
	if (err) {
		transfer_fail(transfer, item->names->path,
			      "not moved: cannot read the copy back", err);
		leave(item);
	}
}

static void finish(struct transfer *transfer, struct item *item)
{
	const char *reason = reason_to_keep_source(transfer, item);

	if (!transfer_goes_on(transfer))
		return;
	if (reason)
		refuse(transfer, item, reason);
	else
		remove_source(transfer, item);
}

static void for_complete(struct transfer *transfer,
			 void (*step)(struct transfer *, struct item *))
{
	for (size_t i = 0; i < transfer->item_count; i++)
		if (transfer->items[i].complete && transfer_goes_on(transfer))
			step(transfer, &transfer->items[i]);
}

void transfer_remove_items(struct transfer *transfer)
{
	if (!transfer_sync(transfer, TO))
		return;
	for_complete(transfer, prepare);
	contents_load(transfer, FROM);
	contents_load(transfer, TO);
	for_complete(transfer, finish);
}
