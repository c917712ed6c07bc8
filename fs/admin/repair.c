#include "fs/admin/repair.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fs/admin/repair_steps.h"
#include "fs/store/packs.h"

/* Scratch directories in the store: the replayed copy, the new database. */
#define OLD_DIR "repair.old"
#define NEW_DIR "repair.new"
#define KEPT_DIR_FORMAT "damaged.%u"
#define REPORT_FILE "report.json"

struct repair {
	struct store *store;
	struct check check;
	enum repair_mode mode;
	struct why *why;
	int kept_fd; /* -1 until something is set aside */
	struct meta_db *db;
};

static int remove_scratch(int store_fd, const char *name)
{
	static const char *const files[] = { DATABASE_FILE, WAL_FILE, COPY_FILE,
					     COPY_DRAFT_FILE };
	int fd = io_open(store_fd, name, O_RDONLY | O_DIRECTORY);
	int err = 0;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	for (size_t i = 0; !err && i < ARRAY_COUNT(files); i++)
		err = io_remove(fd, files[i]);
	close(fd);
	return !err && unlinkat(store_fd, name, AT_REMOVEDIR) ? -errno : err;
}

static int clear_scratch(int store_fd)
{
	int err = remove_scratch(store_fd, OLD_DIR);

	return err ? err : remove_scratch(store_fd, NEW_DIR);
}

static int open_kept(struct repair *repair)
{
	char name[32], *path;

	if (repair->kept_fd >= 0)
		return 0;
	repair->kept_fd = -EEXIST;
	for (unsigned number = 1; repair->kept_fd == -EEXIST; number++) {
		snprintf(name, sizeof(name), KEPT_DIR_FORMAT, number);
		repair->kept_fd = io_make_dir(repair->store->dir_fd, name);
	}
	if (repair->kept_fd < 0)
		return repair->kept_fd;
	if (asprintf(&path, "%s/%s", repair->store->path, name) < 0)
		return -ENOMEM;
	repair->check.findings->kept = job_text(path);
	free(path);
	return 0;
}

static int move(int from_fd, int to_fd, const char *name)
{
	int err = io_move(from_fd, to_fd, name);

	if (!err)
		err = io_sync(to_fd);
	return err ? err : io_sync(from_fd);
}

static int set_aside(struct repair *repair, int dir_fd, const char *name)
{
	int err = open_kept(repair);

	if (!err)
		err = move(dir_fd, repair->kept_fd, name);
	return err == -ENOENT ? 0 : err;
}

/* So that what was given up is on record, however the repair ends. */
static int write_report(struct repair *repair)
{
	json_t *report = findings_to_json(repair->check.findings);
	char *text = json_dumps(report, JSON_INDENT(2));
	int fd = io_open(repair->kept_fd, REPORT_FILE, O_WRONLY | O_CREAT);
	int err = text ? MIN(fd, 0) : -ENOMEM;

	if (text && !err)
		err = io_write(fd, text, strlen(text), 0);
	if (!err)
		err = io_sync(fd);
	if (fd >= 0)
		close(fd);
	free(text);
	json_decref(report);
	return err ? err : io_sync(repair->kept_fd);
}

/* R1: a database that is behind its copy does not open. */
static int swap_in(struct repair *repair, int new_fd)
{
	int store_fd = repair->store->dir_fd;
	int err = open_kept(repair);

	if (!err)
		err = write_report(repair);
	if (!err)
		err = move(new_fd, store_fd, COPY_FILE);
	if (!err)
		err = set_aside(repair, store_fd, WAL_FILE);
	if (!err)
		err = set_aside(repair, store_fd, DATABASE_FILE);
	return err ? err : move(new_fd, store_fd, DATABASE_FILE);
}

static int build(struct repair *repair, int old_fd, int new_fd)
{
	struct source source;
	bool lossy = false;
	int err = repair_find_source(&repair->check, old_fd, &source);

	if (err == -EUCLEAN)
		return why_set(repair->why, err,
			       "neither the database nor its copy can be read;"
			       " restore either from a backup");
	if (err)
		return err;
	job_begin_step(repair->check.progress, "rebuilding metadata", 0);
	err = repair_rebuild(&repair->check, &source, new_fd, &lossy);
	meta_close(source.meta);
	if (!err && lossy && repair->mode == REPAIR_LOSSLESS)
		return why_set(repair->why, -EUCLEAN,
			       "a repair would give up data; restore what is"
			       " missing, or run 'pleatfs verify --repair'");
	repair->check.findings->rolled_back = source.rolled_back;
	return err;
}

static int replace_database(struct repair *repair)
{
	int store_fd = repair->store->dir_fd;
	int err = clear_scratch(store_fd);
	int old_fd = err ? err : io_make_dir(store_fd, OLD_DIR);
	int new_fd = old_fd < 0 ? old_fd : io_make_dir(store_fd, NEW_DIR);

	err = new_fd < 0 ? new_fd : build(repair, old_fd, new_fd);
	if (!err)
		err = remove_scratch(store_fd, OLD_DIR);
	if (!err)
		err = repair->check.progress->stop ? -EINTR
						   : swap_in(repair, new_fd);
	else
		json_array_clear(repair->check.findings->changes);
	if (old_fd >= 0)
		close(old_fd);
	if (new_fd >= 0)
		close(new_fd);

	int clear_err = clear_scratch(store_fd);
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
	if (err != -ENOENT)
		return err;
	return set_aside(repair, repair->store->packs_fd, pack_name(id).text);
}

static int remake_copy(struct repair *repair, struct meta *meta)
{
	uint64_t commit = meta_counters(meta)->of[COUNTER_COMMIT];
	int err = store_mark_durable(repair->store, commit);

	meta_copy_distrust(meta);
	if (!err)
		err = meta_checkpoint(meta, CHECKPOINT_TIDY);
	return err || meta_copy_is_current(meta) ? err : -ENOSPC;
}

/* What is left to do once the database is sound. */
static int finish(struct repair *repair, bool has_bad_copy)
{
	struct store *store = repair->store;
	const struct meta_options options =
		verify_meta_options(store, store->dir_fd, false);
	struct meta *meta = NULL;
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
	meta_close(meta);
	return err;
}

static int mend(struct repair *repair)
{
	const unsigned *counts = repair->check.findings->counts;
	bool needs_database = counts[PART_DATABASE] || counts[PART_TABLES] ||
			      counts[PART_PACKS];
	int err = needs_database ? replace_database(repair)
				 : clear_scratch(repair->store->dir_fd);

	return err ? err : finish(repair, counts[PART_COPY] && !needs_database);
}

static int explain(struct repair *repair, int err)
{
	if (!err || err == -EINTR || repair->why->text[0])
		return err;
	return why_set(repair->why, err == -EUCLEAN ? -EIO : err,
		       "cannot repair %s: %s; %s and run the repair again",
		       repair->store->path, strerror(-err),
		       io_is_full(err) ? "free four times the database's size"
				       : "see to the disk");
}

int repair_store(const char *path, enum repair_mode mode,
		 struct job_progress *progress, struct findings *findings,
		 struct why *why)
{
	const struct store_options options = { .purpose = "verify --repair",
					       .salvage = true };
	struct repair repair = { .mode = mode, .why = why, .kept_fd = -1 };
	struct meta *meta;
	int err = store_open(path, &options, &repair.store, why);

	if (err)
		return err;
	repair.check = (struct check){ repair.store, NULL, progress, findings };
	err = verify_structures(&repair.check, &meta);
	meta_close(meta);
	if (!err)
		err = mend(&repair);
	/* The next mount makes the reserve again. */
	if (io_is_full(err) && repair.kept_fd < 0 &&
	    !io_remove(repair.store->dir_fd, RESERVE_FILE))
		err = mend(&repair);
	err = explain(&repair, err);
	if (repair.kept_fd >= 0)
		close(repair.kept_fd);
	store_close(repair.store);
	return err;
}
