/*
 * Clears away what a move out of the store had begun on the host when it was
 * stopped. A move in the other direction would take that for the user's files.
 */
#include <string.h>

#include "fs/transfer/state.h"

struct sweep {
	struct transfer *transfer;
	struct file_tree *host, *stored;
};

static bool has_time_of_copy(const struct stat *copy, const struct stat *source)
{
	return !compare_times(copy->st_mtim, source->st_mtim) ||
	       !compare_times(copy->st_mtim,
			      transfer_time_of_damaged_copy(source));
}

/*
 * A copy may lack some of its bytes after a power cut (T4), or because the
 * store is damaged (T1). It can go if the store has all that it holds.
 */
static bool is_partial_copy(const struct sweep *sweep, const char *path,
			    const struct stat *status)
{
	struct endpoint whole = { 0 }, copy = { 0 };
	bool is_partial =
		!file_tree_open(sweep->stored, path, S_IFREG, &whole.node) &&
		has_time_of_copy(status, &whole.node.stat) &&
		!file_tree_open(sweep->host, path, S_IFREG, &copy.node) &&
		contents_compare(sweep->transfer, &whole, &copy) == MATCH_PART;

	node_close(&whole.node);
	node_close(&copy.node);
	return is_partial;
}

static int visit(void *arg, const char *path, const struct stat *status)
{
	const struct sweep *sweep = arg;
	struct stat stored;

	if (!transfer_goes_on(sweep->transfer))
		return sweep->transfer->err;
	if (S_ISDIR(status->st_mode)) {
		if (file_tree_stat(sweep->stored, path, &stored) ||
		    !S_ISDIR(stored.st_mode))
			return WALK_SKIP;
		directories_open_up(sweep->host, path);
		return 0;
	}
	if (!strcmp(strrchr(path, '/') + 1,
		    file_tree_host_draft_name(sweep->host)) ||
	    (S_ISREG(status->st_mode) && is_partial_copy(sweep, path, status)))
		return file_tree_remove(sweep->host, path, status->st_mode);
	return 0;
}

void leftovers_remove(struct transfer *transfer)
{
	bool inward = transfer->in_place->inward;
	struct sweep sweep = { transfer, transfer->trees[inward ? FROM : TO],
			       transfer->trees[inward ? TO : FROM] };
	const struct walker walker = { visit, walk_pass_over, &sweep, NULL };

	job_begin_step(transfer->progress, "tidying", 0);
	transfer_abort(transfer, "cannot remove what an earlier run left",
		       walk(sweep.host, &walker));
}
