/* The passes of a transfer, and the batches that it cuts the files into. */
#include <stdlib.h>
#include <sys/resource.h>

#include "fs/transfer/state.h"
#include "fs/trees/trees.h"

/* A move copies no more than this, or one file, before it removes. */
#define MOVE_BATCH_BYTES (256 * MIB)

/* A move to the host ends once so many batches in a row have found no room. */
enum { FULL_BATCHES_MAX = 8 };

struct pass {
	struct transfer *transfer;
	uint64_t total_bytes;
	size_t files_max;
	uint64_t bytes_max;
	uint64_t bytes, small_pages; /* in the batch so far */
	unsigned full_batches;
};

bool transfer_sync(struct transfer *transfer, enum direction which)
{
	if (transfer_goes_on(transfer))
		transfer_abort(transfer,
			       which == TO ? "cannot make the copies durable"
					   : "cannot make the removals durable",
			       file_tree_sync(transfer->trees[which]));
	return transfer_goes_on(transfer);
}

static uint64_t make_room(struct file_tree *tree, uint64_t wanted_bytes)
{
	return tree->top.ops->make_room(tree, wanted_bytes);
}

/* A batch holds two descriptors for each file, and the store needs some. */
static size_t batch_files_max(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return MAX(1, MIN(limit.rlim_cur / 4, BATCH_FILES_MAX));
}

static void begin_batch(struct pass *pass)
{
	struct transfer *transfer = pass->transfer;

	pass->bytes = pass->small_pages = 0;
	pass->bytes_max = UINT64_MAX;
	if (!transfer->move || !transfer_goes_on(transfer))
		return;
	/* The two may share a disk. */
	make_room(transfer->trees[FROM], 2 * MOVE_BATCH_BYTES);

	uint64_t free_bytes =
		make_room(transfer->trees[TO], 2 * MOVE_BATCH_BYTES);
	pass->bytes_max = MIN(free_bytes / 2, MOVE_BATCH_BYTES);
}

static void end_for_lack_of_room(struct transfer *transfer)
{
	if (!transfer->err)
		transfer->err = why_set(transfer->why, transfer->full_err, "%s",
					transfer->full_why.text);
}

/*
 * Files that leave a store take more room than they free, so once the host is
 * full it stays so.
 */
static void watch_room(struct pass *pass, bool found_no_room)
{
	struct transfer *transfer = pass->transfer;
	const struct host_kind *host = transfer->trees[TO]->host;

	pass->full_batches = found_no_room ? pass->full_batches + 1 : 0;
	if (pass->full_batches == FULL_BATCHES_MAX && host && !host->is_pleatfs)
		end_for_lack_of_room(transfer);
}

static void run_batch(struct pass *pass)
{
	struct transfer *transfer = pass->transfer;
	uint64_t no_room_count = transfer->no_room_count;

	if (!transfer->item_count)
		return;
	transfer_copy_items(transfer);
	if (transfer->move)
		transfer_remove_items(transfer);
	while (transfer->item_count) {
		struct item *item = &transfer->items[--transfer->item_count];

		node_close(&item->ends[FROM].node);
		node_close(&item->ends[TO].node);
		names_free(item->names);
	}
	if (transfer->move)
		transfer_sync(transfer, FROM);
	watch_room(pass, transfer->no_room_count > no_room_count);
	begin_batch(pass);
}

static void enqueue(struct pass *pass, struct name *names,
		    const struct stat *status)
{
	struct transfer *transfer = pass->transfer;
	uint64_t bytes = MIN(status->st_size, status->st_blocks * S_BLKSIZE);
	uint64_t pages = status->st_size <= SMALL_FILE_BYTES
				 ? howmany(status->st_size, PAGE_BYTES)
				 : 0;

	if (transfer->item_count == pass->files_max ||
	    pass->small_pages + pages > BATCH_PAGES ||
	    pass->bytes + bytes > pass->bytes_max)
		run_batch(pass);
	transfer->items[transfer->item_count++] =
		(struct item){ .names = names, .listed = *status };
	pass->bytes += bytes;
	pass->small_pages += pages;
}

static int survey_directory(struct transfer *transfer, const char *path)
{
	int err = directories_make(transfer, path);

	if (err && transfer->is_beginning)
		transfer_fail(transfer, path, "not copied", err);
	return err ? WALK_SKIP : 0;
}

static int survey(void *arg, const char *path, const struct stat *status)
{
	struct pass *pass = arg;

	if (!transfer_goes_on(pass->transfer))
		return pass->transfer->err;
	if (S_ISDIR(status->st_mode))
		return survey_directory(pass->transfer, path);

	int known = links_add(pass->transfer, path, status);
	if (!known)
		pass->total_bytes += status->st_size;
	return MIN(known, 0);
}

static int copy(void *arg, const char *path, const struct stat *status)
{
	struct pass *pass = arg;
	struct transfer *transfer = pass->transfer;
	struct name *names;

	if (!transfer_goes_on(transfer))
		return transfer->err;
	if (S_ISDIR(status->st_mode))
		return directories_enter(transfer, path) ? 0 : WALK_SKIP;

	int err = links_take(transfer, path, status, &names);
	if (err)
		transfer_fail(transfer, path, "not copied", err);
	else if (names)
		enqueue(pass, names, status);
	return 0;
}

static int copy_failed(void *arg, const char *path, int err)
{
	struct pass *pass = arg;

	/*
	 * A move removes all the hard links of a file at once, so a name that
	 * is gone is no failure.
	 */
	if (err != -ENOENT || !pass->transfer->move)
		transfer_fail(pass->transfer, path, "cannot read it", err);
	return pass->transfer->err;
}

static int note_leftover(void *arg, const char *path, const struct stat *status)
{
	struct pass *pass = arg;

	if (!*path ||
	    (S_ISDIR(status->st_mode) && transfer_is_outward(pass->transfer)))
		return 0;
	transfer_note(pass->transfer, path, "not moved: %s",
		      file_tree_strerror(-ESTALE));
	return WALK_SKIP;
}

static void walk_source(struct pass *pass, struct walker walker)
{
	struct transfer *transfer = pass->transfer;

	walker.arg = pass;
	walker.only_name = transfer->only_name;
	if (transfer_goes_on(transfer))
		transfer_abort(transfer, "cannot go on",
			       walk(transfer->trees[FROM], &walker));
}

static void end_move(struct pass *pass)
{
	struct transfer *transfer = pass->transfer;

	if (!transfer_is_outward(transfer))
		directories_remove(transfer);
	if (!transfer->problem_count)
		walk_source(pass, (struct walker){ .visit = note_leftover,
						   .fail = copy_failed });
	if (transfer_sync(transfer, FROM))
		make_room(transfer->trees[FROM], UINT64_MAX);
}

/*
 * An overlay or a FUSE view can hide that a file below it is open for writing
 * (T5).
 */
static bool hides_writers(const struct file_tree *tree)
{
	return tree->host && tree->host->is_view;
}

/*
 * The daemon of a FUSE view may answer an fsync, and our reading back, from its
 * cache.
 */
static bool hides_durability(const struct file_tree *tree)
{
	return hides_writers(tree) && tree->host->is_fuse;
}

/*
 * An overlay on top of the source would seem to have a copy of every file,
 * while it only shows the source's own.
 */
static bool may_show(const struct file_tree *tree,
		     const struct file_tree *other)
{
	return hides_writers(tree) && other->host;
}

static void note_only_copying(struct transfer *transfer)
{
	const struct file_tree *from = transfer->trees[FROM];

	if (hides_writers(from))
		transfer_note(transfer, "",
			      "nothing was removed: the source is on"
			      " %s, which can hide that a file is in use or has"
			      " changed;"
			      " check the copy before you remove it yourself",
			      from->host->type);
	else if (!hides_durability(transfer->trees[TO]))
		transfer_note(transfer, "",
			      "nothing was removed: the destination is on %s,"
			      " which may be showing the mount's own files;"
			      " unmount, and export from the store",
			      transfer->trees[TO]->host->type);
	else
		transfer_note(transfer, "",
			      "nothing was removed: the destination"
			      " is on %s, which can hide that a copy is not yet"
			      " durable;"
			      " check it before you remove the source yourself",
			      transfer->trees[TO]->host->type);
}

/* Makes T6 hold, before the first directory of the host is changed. */
static void secure_directories(struct transfer *transfer)
{
	const struct in_place_move *move = transfer->in_place;

	if (!transfer_sync(transfer, TO) || !transfer->is_beginning)
		return;
	if (transfer->no_room_count)
		end_for_lack_of_room(transfer);
	else if (transfer->problem_count)
		transfer->err = why_set(transfer->why, -EINVAL,
					"not every directory can be stored");
	else
		transfer->err = move->begin(move->arg, transfer->why);
	transfer->is_beginning = false;
}

static void run_pass(struct transfer *transfer)
{
	struct pass pass = { transfer, .files_max = batch_files_max() };

	transfer_forget_problems(transfer);
	job_begin_step(transfer->progress, "listing", 0);
	walk_source(&pass,
		    (struct walker){ .visit = survey, .fail = walk_pass_over });
	if (transfer_is_inward(transfer))
		secure_directories(transfer);

	job_begin_step(transfer->progress,
		       transfer->move ? "moving" : "copying", pass.total_bytes);
	begin_batch(&pass);
	walk_source(&pass,
		    (struct walker){ .visit = copy, .fail = copy_failed });
	run_batch(&pass);
	directories_finish(transfer);
	if (transfer_sync(transfer, TO) && transfer->move)
		end_move(&pass);
	directories_clear(transfer);
	links_clear(transfer);
}

static int find_any(void *arg, const char *name)
{
	(void)arg;
	(void)name;
	return -ENOTEMPTY;
}

/*
 * A destination that holds other things, such as a home directory, keeps its
 * own attributes. An empty one gets them at once, since a later run will find
 * it no longer empty.
 */
static void adopt_top(struct transfer *transfer)
{
	struct node from = transfer->trees[FROM]->top, to = { 0 };

	transfer->adopts_top =
		!transfer->only_name &&
		!file_tree_open(transfer->trees[TO], "", S_IFDIR, &to) &&
		!to.ops->list(&to, find_any, NULL);
	from.stat.st_mode |= S_IRWXU;
	if (transfer->adopts_top)
		attributes_copy(transfer, "", &from, &to);
	node_close(&to);
}

static void prepare_in_place(struct transfer *transfer)
{
	const struct in_place_move *move = transfer->in_place;

	transfer->adopts_top = true;
	transfer->is_beginning = move->begin;
	if (!transfer->is_beginning)
		leftovers_remove(transfer);
}

static void run_passes(struct transfer *transfer)
{
	uint64_t removed_before;

	if (transfer->in_place)
		prepare_in_place(transfer);
	else
		adopt_top(transfer);
	/* What found no room may fit in the space that the rest has freed. */
	do {
		removed_before = transfer->removed_files;
		run_pass(transfer);
	} while (!transfer->err && transfer->no_room_count &&
		 transfer->removed_files > removed_before);
	if (transfer->asked_to_move && !transfer->move)
		note_only_copying(transfer);
	if (transfer->no_room_count)
		end_for_lack_of_room(transfer);
}

int transfer_run(const struct transfer_request *request,
		 const struct in_place_move *in_place, struct file_tree *from,
		 struct file_tree *to, json_t **result_out, struct why *why)
{
	struct transfer *transfer = calloc(1, sizeof(*transfer));

	if (!transfer)
		return why_set(why, -ENOMEM, "out of memory");
	transfer->trees[FROM] = from;
	transfer->trees[TO] = to;
	transfer->only_name = request->only_name;
	transfer->in_place = in_place;
	transfer->asked_to_move = request->move;
	transfer->move = request->move && !hides_writers(from) &&
			 !hides_durability(to) && !may_show(to, from);
	transfer->progress = request->progress;
	transfer->why = why;
	transfer->problems = json_array();
	transfer->damaged = json_array();

	run_passes(transfer);
	*result_out = transfer_result(transfer);
	if (!*result_out)
		transfer_abort(transfer, "cannot report", -ENOMEM);

	int err = transfer->err;
	json_decref(transfer->problems);
	json_decref(transfer->damaged);
	free(transfer);
	return err;
}
