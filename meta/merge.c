/* The earlier rows are loaded into temporary tables, and the rest is SQL. */
#include "meta/merge.h"

#include "meta/salvage.h"

/* clang-format off */
#define OLD_TABLE(name, key)                                                   \
	"CREATE TEMP TABLE IF NOT EXISTS old_" name " AS SELECT * FROM " name  \
	" LIMIT 0; CREATE UNIQUE INDEX IF NOT EXISTS old_" name "_key"         \
	" ON old_" name " (" key "); DELETE FROM old_" name ";"
#define INO_TABLE(name, columns)                                               \
	"CREATE TEMP TABLE IF NOT EXISTS " name " (ino INTEGER PRIMARY KEY"    \
	columns "); DELETE FROM " name ";"

static const char prepare_sql[] =
	OLD_TABLE("inode", "ino") OLD_TABLE("dirent", "parent, cookie")
	OLD_TABLE("extent", "ino, page") OLD_TABLE("run", "id")
	INO_TABLE("unknown", "") INO_TABLE("named", ", names INTEGER")
	INO_TABLE("wanting", ", same INTEGER") INO_TABLE("moved", ", new INTEGER")
	INO_TABLE("took_attributes", "") INO_TABLE("took_name", "")
	INO_TABLE("took_contents", "");

static const char drop_foreign_runs_sql[] =
	"DELETE FROM old_extent WHERE run IN (SELECT id FROM old_run JOIN run"
	" USING (id) WHERE old_run.page_table <> run.page_table)";

static const char take_inodes_sql[] =
	"INSERT INTO named SELECT ino, count(*) FROM dirent GROUP BY ino;"
	"INSERT INTO took_attributes SELECT ino FROM old_inode WHERE nlink AND"
	" (ino IN unknown AND (ino = 1 OR ino IN (SELECT ino FROM old_dirent)"
	" OR ino IN (SELECT ino FROM extent) OR ino IN"
	" (SELECT parent FROM dirent)) OR ino IN (SELECT ino FROM named)"
	" AND ino NOT IN (SELECT ino FROM inode));"
	"REPLACE INTO inode SELECT * FROM old_inode"
	" WHERE ino IN took_attributes";

static const char take_names_sql[] =
	"INSERT INTO took_name SELECT DISTINCT ino FROM old_dirent"
	" JOIN inode USING (ino) LEFT JOIN named USING (ino)"
	" WHERE ifnull(names, 0) < iif(type = 4, nlink > 0, nlink);"
	"INSERT OR IGNORE INTO dirent SELECT * FROM old_dirent"
	" WHERE ino IN took_name";

/* A run keeps its id and its pages wherever it is moved. */
static const char take_runs_sql[] =
	"INSERT OR IGNORE INTO run SELECT * FROM old_run"
	" WHERE id IN (SELECT run FROM extent)";

#define MAPPED(table, inode)                                                   \
	" (SELECT ifnull(sum(count), 0) FROM " table " AS e"                   \
	" WHERE e.ino = " inode ".ino) "
#define RUNLESS " run <> 0 AND run NOT IN (SELECT id FROM run) "
#define WANTING(same) " ino IN (SELECT ino FROM wanting WHERE " same ") "

static const char find_wanting_sql[] =
	"INSERT INTO wanting SELECT new.ino, new.ino NOT IN took_attributes AND"
	" (new.size, new.mtime, new.mtime_ns, new.ctime, new.ctime_ns) ="
	" (old.size, old.mtime, old.mtime_ns, old.ctime, old.ctime_ns)"
	" FROM inode AS new JOIN old_inode AS old ON old.ino = new.ino"
	" WHERE new.mode >> 12 = 8 AND old.mode >> 12 = 8 AND new.nlink"
	" AND old.nlink AND (new.ino IN took_attributes"
	" OR new.pages >" MAPPED("extent", "new") "OR new.ino IN"
	" (SELECT ino FROM extent WHERE" RUNLESS "));"
	/* Don't trade part of the latest version for part of an earlier one. */
	"DELETE FROM wanting WHERE NOT same AND ino NOT IN took_attributes AND"
	" (SELECT pages >" MAPPED("old_extent", "old_inode")
	" FROM old_inode WHERE old_inode.ino = wanting.ino)";

#define UNMAPPED(count)                                                        \
	" NOT EXISTS (SELECT 1 FROM extent AS e WHERE e.ino = o.ino AND e.page" \
	" >= o.page & ~127 AND e.page < o.page + " count                       \
	" AND e.page + e.count > o.page) "

/* `optimize` cuts extents anew, so what overlaps is taken page by page. */
static const char fill_unchanged_sql[] =
	"DELETE FROM extent WHERE" WANTING("same") "AND" RUNLESS ";"
	"INSERT INTO extent SELECT * FROM old_extent AS o"
	" WHERE" WANTING("same") "AND" UNMAPPED("o.count") ";"
	"WITH RECURSIVE o(ino, page, rest, run, run_index) AS"
	" (SELECT * FROM old_extent WHERE run AND" WANTING("same")
	" UNION ALL SELECT ino, page + 1, rest - 1, run, run_index + 1 FROM o"
	" WHERE rest > 1) INSERT OR IGNORE INTO extent"
	" SELECT ino, page, 1, run, run_index FROM o WHERE" UNMAPPED("1");

/* G2: what is left of a later version gets an inode number of its own. */
static const char number_later_versions_sql[] =
	"INSERT INTO moved SELECT ino, ?1 + row_number() OVER (ORDER BY ino)"
	" FROM (SELECT DISTINCT ino FROM (SELECT * FROM extent"
	" WHERE" WANTING("NOT same") "EXCEPT SELECT * FROM old_extent))";

static const char go_back_sql[] =
	"INSERT INTO took_contents SELECT ino FROM wanting WHERE NOT same AND"
	" (ino NOT IN took_attributes OR ino IN (SELECT ino FROM moved));"
	"INSERT INTO inode SELECT new, mode, 1, uid, gid, size, pages, parent,"
	" rdev, atime, atime_ns, mtime, mtime_ns, ctime, ctime_ns, trimming,"
	" target, xattrs FROM moved JOIN inode USING (ino)"
	" WHERE ino NOT IN took_attributes;"
	"INSERT INTO extent SELECT new, page, count, run, run_index FROM moved"
	" JOIN extent USING (ino);"
	"DELETE FROM extent WHERE" WANTING("NOT same") ";"
	"INSERT INTO extent SELECT * FROM old_extent WHERE" WANTING("NOT same") ";"
	"UPDATE inode SET (size, pages, mtime, mtime_ns, trimming) ="
	" (SELECT size, pages, mtime, mtime_ns, trimming FROM old_inode"
	" WHERE old_inode.ino = inode.ino) WHERE" WANTING("NOT same");
/* clang-format on */

/* Returns 1 if no newer source can say what became of the row, or else 0. */
static int is_unknown(const struct meta_merge *merge,
		      const struct db_table *table, sqlite3_stmt *row)
{
	for (size_t i = 0; i < merge->newer_count; i++) {
		int err = salvage_look_up(merge->newer[i], table, row);

		if (!err || (err == -ENOENT && !merge->distrusts_absence))
			return 0;
		if (err != -EIO && err != -ENOENT)
			return err;
	}
	return 1;
}

static int load_row(void *arg, const struct db_table *table, sqlite3_stmt *row)
{
	const struct meta_merge *merge = arg;
	struct meta_db *to = merge->to;
	bool is_inode = table == &db_tables[DB_TABLE_INODE];
	bool is_entry = table == &db_tables[DB_TABLE_DIRENT];
	int unknown = is_inode || is_entry ? is_unknown(merge, table, row) : 0;

	if (unknown < 0 || (is_entry && !unknown))
		return unknown;

	int err = salvage_insert(to, table->insert_old, row);
	if (err || !is_inode || !unknown)
		return err;
	return db_run(to, DB_QUERY(to, "REPLACE INTO unknown VALUES (?1)",
				   db_int(row, 0)));
}

int meta_merge(const struct meta_merge *merge)
{
	static const char *const steps[] = { take_inodes_sql, take_names_sql,
					     take_runs_sql, find_wanting_sql,
					     fill_unchanged_sql };
	struct meta_db *to = merge->to;
	bool whole;
	int err = db_exec(to, prepare_sql);

	if (!err)
		err = salvage_each_row(merge->from, load_row, (void *)merge,
				       &whole);
	for (size_t i = 0; !err && i < merge->newer_count; i++)
		err = salvage_check_reads(merge->newer[i]);
	if (!err && merge->is_foreign)
		err = db_exec(to, drop_foreign_runs_sql);
	for (size_t i = 0; !err && i < ARRAY_COUNT(steps); i++)
		err = db_exec(to, steps[i]);
	if (!err)
		err = db_run(to, DB_QUERY(to, number_later_versions_sql,
					  merge->free_ino));
	if (!err)
		err = db_exec(to, go_back_sql);
	return err ? err : db_exec(to, take_runs_sql);
}

int meta_merge_each(struct meta_db *to, enum merge_take take,
		    meta_rule_visit *visit, void *arg)
{
	static const char *const queries[TAKE_COUNT] = {
		[TAKE_ATTRIBUTES] = "SELECT ino FROM took_attributes",
		[TAKE_NAME] = "SELECT ino FROM took_name",
		[TAKE_CONTENTS] = "SELECT ino FROM took_contents",
	};
	sqlite3_stmt *stmt = DB_QUERY(to, queries[take]);
	int err = 0;

	while (!err && db_row(stmt))
		err = visit(arg, db_int(stmt, 0));
	return db_finish(to, stmt, err);
}
