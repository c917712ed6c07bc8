#include "fs/verify/repair.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/store/reserve.h"
#include "fs/verify/repair_files.h"
#include "fs/verify/repair_steps.h"
#include "meta/search.h"

/* Scratch directories: copies of the inputs, and the new database. */
#define OLD_DIR "repair.old"
#define NEW_DIR "repair.new"

enum { ANNOUNCED_CHANGES_MAX = 20 };

struct repair {
	struct store *store;
	struct check check;
	const struct repair_options *options;
	struct why *why;
	struct kept kept;
	int work_fd; /* where the scratch directories go */
	struct meta_db *db;
};

static int clear_scratch(int work_fd)
{
	int err = repair_remove_scratch(work_fd, OLD_DIR);

	return err ? err : repair_remove_scratch(work_fd, NEW_DIR);
}

static int move(int from_fd, int to_fd, const char *name)
{
	int err = io_move(from_fd, to_fd, name);

	if (!err)
		err = io_sync(to_fd);
	return err ? err : io_sync(from_fd);
}

static void announce(const struct findings *findings)
{
	size_t count = json_array_size(findings->changes);

	if (findings->rolled_back)
		log_line(LOG_WARNING, "about to go back to an earlier moment,"
				      " and give up what changed after it");
	for (size_t i = 0; i < MIN(count, (size_t)ANNOUNCED_CHANGES_MAX); i++) {
		const json_t *change = json_array_get(findings->changes, i);

		log_escaped(LOG_WARNING, "about to change %s: %s",
			    job_string(change, "path"),
			    job_string(change, "action"));
	}
	log_escaped(LOG_WARNING,
		    "the store as it was, and a list of all changes, are in %s",
		    json_string_value(findings->kept));
}

static int keep_inputs(struct repair *repair)
{
	static const char *const inputs[] = { SUPERBLOCK_FILE, DATABASE_FILE,
					      WAL_FILE, COPY_FILE };
	const struct findings *findings = repair->check.findings;
	int err = kept_write_report(&repair->kept);

	for (size_t i = 0; !err && i < ARRAY_COUNT(inputs); i++)
		err = kept_add(&repair->kept, inputs[i]);
	if (!err && findings->gives_up)
		err = kept_link_packs(&repair->kept);
	if (!err && findings->gives_up)
		announce(findings);
	return err;
}

/*
 * Installs the new copy, and then the new database. A crash between the two
 * leaves a database that is behind its copy, which does not open (R1).
 */
static int swap_in(struct repair *repair, int new_fd)
{
	int store_fd = repair->store->dir_fd;
	int err = keep_inputs(repair);

	if (!err && repair->check.progress->stop)
		err = -EINTR;
	if (!err)
		err = move(new_fd, store_fd, COPY_FILE);
	if (!err)
		err = io_remove(store_fd, WAL_FILE);
	if (!err)
		err = io_sync(store_fd);
	return err ? err : move(new_fd, store_fd, DATABASE_FILE);
}

/* For a dry run, finds the ranges that would give EIO after the repair. */
static int check_outcome(struct repair *repair, int new_fd)
{
	const struct meta_options options =
		verify_meta_options(repair->store, new_fd, true);
	struct check check = repair->check;
	struct meta *meta;
	int err = meta_open(&options, &meta);

	if (err)
		return err == -EUCLEAN ? -EIO : err;
	check.db = meta_writer(meta);
	check.findings->files = meta_counters(meta)->of[COUNTER_FILES];
	err = verify_contents(&check, repair->options->codec);
	meta_close(meta);
	return err;
}

/*
 * Explains why the repair cannot go on, if it cannot. If the host failed to
 * read part of the WAL it always refuses, because that part could hold any
 * commit (R5).
 */
static int refuse(struct repair *repair, int err, const char *unreadable)
{
	bool gives_up = repair->check.findings->gives_up;

	if (unreadable &&
	    (err == -EUCLEAN || gives_up || !strcmp(unreadable, WAL_FILE)))
		return why_set(repair->why, -EIO,
			       "cannot read all of %s/%s, so nothing was"
			       " changed; try again, or copy the store to a"
			       " sound disk with ddrescue and repair it there",
			       repair->store->path, unreadable);
	if (err == -EUCLEAN)
		return why_set(
			repair->why, err,
			"neither the database nor its copy can be read;"
			" put the " COPY_FILE " and the packs of a snapshot or"
			" a restored backup into the store, and repair again");
	if (!err && gives_up && repair->options->mode == REPAIR_LOSSLESS)
		return why_set(repair->why, -EUCLEAN,
			       "a repair would give up data; restore what is"
			       " missing, or run 'pleatfs verify --repair'");
	return err;
}

static int build(struct repair *repair, int old_fd, int new_fd)
{
	struct source source;
	int err = repair_create(repair->store, new_fd);

	if (err)
		return err == -EUCLEAN ? -EIO : err;
	job_begin_step(repair->check.progress, "rebuilding metadata", 0);
	err = repair_find_source(&repair->check, old_fd, new_fd, &source);
	if (!err)
		err = repair_rebuild(&repair->check, &source, new_fd);
	repair_close_source(&source);
	return refuse(repair, err, source.unreadable);
}

static int replace_database(struct repair *repair)
{
	struct findings *findings = repair->check.findings;
	int work_fd = repair->work_fd;
	int err = clear_scratch(work_fd);
	int old_fd = err ? err : io_make_dir(work_fd, OLD_DIR);
	int new_fd = old_fd < 0 ? old_fd : io_make_dir(work_fd, NEW_DIR);

	err = new_fd < 0 ? new_fd : build(repair, old_fd, new_fd);
	if (!err)
		err = repair_remove_scratch(work_fd, OLD_DIR);
	if (!err) {
		err = findings->dry_run ? check_outcome(repair, new_fd)
					: swap_in(repair, new_fd);
	} else {
		json_array_clear(findings->changes);
		findings->rolled_back = findings->gives_up = false;
	}
	if (old_fd >= 0)
		close(old_fd);
	if (new_fd >= 0)
		close(new_fd);

	int clear_err = clear_scratch(work_fd);
	return err ? err : clear_err;
}

static int set_aside_stray(void *arg, uint64_t id)
{
	struct repair *repair = arg;
	struct meta_counters counters;
	struct meta_pack pack;
	int err = meta_counters_get(repair->db, &counters);

	if (err || id >= counters.of[COUNTER_OPEN_PACK])
		return err;
	err = meta_pack_get(repair->db, id, &pack);
	return err == -ENOENT ? kept_take_pack(&repair->kept, id) : err;
}

static int remake_copy(struct repair *repair, struct meta *meta)
{
	uint64_t commit = meta_counters(meta)->of[COUNTER_COMMIT];
	int err = store_mark_durable(repair->store, commit);

	meta_copy_distrust(meta);
	if (!err)
		err = meta_checkpoint(meta, CHECKPOINT_TIDY);
	if (err)
		return err;
	return meta_copy_is_current(meta) ? 0 : -ENOSPC;
}

/* Does the rest of the repair, once the database is sound. */
static int finish(struct repair *repair, bool has_bad_copy)
{
	struct store *store = repair->store;
	const struct meta_options options =
		verify_meta_options(store, store->dir_fd, false);
	struct meta *meta = NULL;
	uint64_t missing = 0;
	int err = store_write_superblock(store);

	if (!err)
		err = meta_open(&options, &meta);
	if (err)
		return err;
	repair->db = meta_writer(meta);
	err = verify_each_pack_file(store, set_aside_stray, repair);
	if (!err && has_bad_copy)
		err = remake_copy(repair, meta);
	if (!err)
		err = store_mark_durable(
			store, meta_counters(meta)->of[COUNTER_COMMIT]);
	/*
	 * The label may be made up, or the metadata may be that of a snapshot
	 * that was upgraded. Only a feature that is already in use is added.
	 */
	if (!err)
		err = meta_find_features(repair->db,
					 ~store->label.identity.incompatible,
					 &missing);
	meta_close(meta);
	return err || !missing ? err : store_add_features(store, missing);
}

static bool needs_database(const struct repair *repair)
{
	const unsigned *counts = repair->check.findings->counts;

	return counts[PART_DATABASE] || counts[PART_TABLES] ||
	       counts[PART_PACKS];
}

static int fix_problems(struct repair *repair)
{
	bool has_bad_copy = repair->check.findings->counts[PART_COPY];
	int err;

	if (needs_database(repair)) {
		err = replace_database(repair);
		return err ? err : finish(repair, false);
	}
	err = clear_scratch(repair->work_fd);
	if (!err)
		err = kept_add_damaged(&repair->kept);
	return err ? err : finish(repair, has_bad_copy);
}

static int fix_store(struct repair *repair)
{
	repair->work_fd = repair->store->dir_fd;

	int err = fix_problems(repair);
	bool may_have_swapped = needs_database(repair) && repair->kept.fd >= 0;

	if (!io_is_full(err) || may_have_swapped ||
	    io_remove(repair->store->dir_fd, RESERVE_FILE))
		return err;
	err = fix_problems(repair);
	/*
	 * The reserve was deleted to make room. Give it whatever space is left,
	 * and the next mount fills it up.
	 */
	reserve_make(repair->store->dir_fd);
	return err;
}

/* A dry run writes nothing to the store, which may be on read-only media. */
static int rebuild_for_dry_run(struct repair *repair)
{
	const char *parent = getenv("TMPDIR");
	char *path;

	if (!parent || !*parent)
		parent = "/var/tmp";
	if (asprintf(&path, "%s/pleatfs-repair-XXXXXX", parent) < 0)
		return -ENOMEM;

	int fd = mkdtemp(path) ? io_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY)
			       : -errno;
	repair->work_fd = fd;

	int err = fd < 0 ? fd : replace_database(repair);
	if (fd < 0 || io_is_full(err))
		why_set(repair->why, err,
			"cannot do a dry run in %s: %s; set TMPDIR to a"
			" directory with five times the database's size free",
			parent, strerror(-err));
	if (fd >= 0)
		close(fd);
	rmdir(path);
	free(path);
	return err;
}

static const char *remedy(int err)
{
	if (io_is_full(err))
		return "free five times the database's size";
	if (err == -EMFILE || err == -ENFILE || err == -ENOMEM)
		return "allow it more open files or memory";
	return "see to the disk";
}

static int explain(struct repair *repair, int err)
{
	if (!err || err == -EINTR || repair->why->text[0])
		return err;
	return why_set(repair->why, err == -EUCLEAN ? -EIO : err,
		       "cannot repair %s: %s; %s and run the repair again",
		       repair->store->path, strerror(-err), remedy(err));
}

int repair_store(const char *path, const struct repair_options *options,
		 struct check check, struct why *why)
{
	const struct store_options store_options = {
		.purpose = "verify --repair",
		.read_only = check.findings->dry_run,
		.salvage = true,
	};
	struct repair repair = { .check = check,
				 .options = options,
				 .why = why,
				 .kept = { &repair.check, -1 } };
	struct meta *meta;
	int err = store_open(path, &store_options, &repair.store, why);

	if (err == -EROFS)
		return why_set(
			why, err,
			"cannot repair %s on a read-only filesystem; make"
			" that writable, or repair a copy made with"
			" 'cp -a'",
			path);
	if (err)
		return err;
	repair.check.store = repair.store;
	err = verify_structures(&repair.check, &meta);
	if (!err && check.findings->dry_run && !needs_database(&repair))
		err = verify_contents(&repair.check, options->codec);
	meta_close(meta);
	if (!err && !check.findings->dry_run)
		err = fix_store(&repair);
	else if (!err && needs_database(&repair))
		err = rebuild_for_dry_run(&repair);
	err = explain(&repair, err);
	kept_close(&repair.kept);
	store_close(repair.store);
	return err;
}
