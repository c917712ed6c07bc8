#include "meta/audit.h"

#include <inttypes.h>

#include "meta/tables.h"

enum { STEPS_BETWEEN_LOOKS = 10000 };

static int is_stopped(void *stop)
{
	return atomic_load((atomic_bool *)stop);
}

void meta_stop_on(struct meta_db *db, const atomic_bool *stop)
{
	sqlite3_progress_handler(db->sqlite, STEPS_BETWEEN_LOOKS,
				 stop ? is_stopped : NULL, (void *)stop);
}

static int audit_pages(struct meta_db *db, struct why *why)
{
	uint64_t pages = 0;
	uint32_t bad = 0;
	int err = db_one_int(db, DB_QUERY(db, "PRAGMA page_count"), &pages);

	if (!err)
		err = vfs_find_damage(db->vfs, pages, &bad);
	if (err || !bad)
		return err;
	return why_set(why, -EUCLEAN, "its page %" PRIu32 " is damaged", bad);
}

static int audit_trees(struct meta_db *db, struct why *why)
{
	sqlite3_stmt *stmt = DB_QUERY(db, "PRAGMA integrity_check(1)");
	const char *text = db_row(stmt)
				   ? (const char *)sqlite3_column_text(stmt, 0)
				   : NULL;
	int err = text ? 0 : -EIO;

	/*
	 * When older versions of SQLite run out of memory in integrity_check,
	 * they report SQLITE_NOMEM (7) as text, as if they had found damage.
	 */
	if (text && strstr(text, "error code=7")) {
		err = -ENOMEM;
	} else if (text && strcmp(text, "ok") != 0) {
		const char *last_line = strrchr(text, '\n');

		err = why_set(why, -EUCLEAN, "%s",
			      last_line ? last_line + 1 : text);
	}
	return db_finish(db, stmt, err);
}

static int audit_rows(struct meta_db *db, const struct db_table *table,
		      struct why *why)
{
	sqlite3_stmt *stmt = DB_QUERY(db, table->select_all);
	int err = 0;

	while (!err && db_row(stmt))
		err = db_table_check_row(table, stmt);
	if (err == -EIO)
		err = why_set(why, -EUCLEAN,
			      "row %" PRId64 " of table %s breaks the format",
			      (int64_t)db_int(stmt, 0), table->name);
	return db_finish(db, stmt, err);
}

int meta_audit(struct meta_db *db, struct why *why)
{
	uint64_t failures = meta_read_failures(db);
	int err = audit_pages(db, why);

	if (!err)
		err = audit_trees(db, why);
	for (size_t i = 0; !err && i < DB_TABLE_COUNT; i++)
		err = audit_rows(db, &db_tables[i], why);
	if ((err == -EIO || err == -EUCLEAN) &&
	    meta_read_failures(db) != failures)
		return why_set(why, -EIO, "the host failed to read it");
	return err == -EIO ? why_set(why, -EUCLEAN, "part of it is unreadable")
			   : err;
}

int meta_each_inode(struct meta_db *db, meta_inode_visit *visit, void *arg)
{
	sqlite3_stmt *stmt = DB_QUERY(db, "SELECT * FROM inode ORDER BY ino");
	int err = 0;

	while (!err && db_row(stmt)) {
		struct meta_inode inode;

		err = db_inode_read(stmt, &inode);
		if (err)
			break;
		err = visit(arg, &inode);
		meta_inode_release(&inode);
	}
	return db_finish(db, stmt, err);
}

int meta_each_extent_of_run(struct meta_db *db, uint64_t run,
			    meta_extent_visit *visit, void *arg)
{
	sqlite3_stmt *stmt =
		DB_QUERY(db, "SELECT * FROM extent WHERE run = ?1", run);
	int err = 0;

	while (!err && db_row(stmt)) {
		struct meta_extent extent;

		err = db_extent_read(stmt, &extent);
		if (!err)
			err = visit(arg, &extent);
	}
	return db_finish(db, stmt, err);
}

int meta_raise_next_ids(struct meta_db *db, struct meta_counters *counters)
{
	static const char *const largest[] = {
		[COUNTER_NEXT_INO] = "SELECT max(ino) FROM inode",
		[COUNTER_NEXT_COOKIE] = "SELECT max(cookie) FROM dirent",
		[COUNTER_NEXT_RUN] = "SELECT max(id) FROM run",
		[COUNTER_NEXT_PACK] = "SELECT max(id) FROM pack",
	};
	int err = 0;

	for (int i = COUNTER_NEXT_INO; !err && i <= COUNTER_NEXT_PACK; i++) {
		uint64_t id = 0;

		err = db_one_int(db, DB_QUERY(db, largest[i]), &id);
		counters->of[i] = MAX(counters->of[i], id + 1);
	}
	return err;
}
