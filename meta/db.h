/*
 * One SQLite connection and its prepared statements. Private to meta/.
 *
 * A query is DB_QUERY(), any further binds, sqlite3_step() and db_finish().
 * Only the last reports failure: SQLite's calls accept the NULL statement
 * that a failed prepare gives.
 */
#ifndef META_DB_H
#define META_DB_H

#include <sqlite3.h>

#include "base/util.h"
#include "meta/rows.h"
#include "meta/vfs.h"

enum { DB_STATEMENTS = 256 };

struct meta_db {
	sqlite3 *sqlite;
	struct vfs *vfs;
	int prepare_code;
	struct meta_counters counters; /* the writer's, as it goes */
	struct {
		const char *sql;
		sqlite3_stmt *stmt;
	} prepared[DB_STATEMENTS];
};

/* `flags` are SQLITE_OPEN_READONLY and so on. Reads nothing yet. */
int db_open(struct vfs *vfs, int flags, struct meta_db **out);
void db_close(struct meta_db *db);

/*
 * `sql` must be a literal, because its address is the key of the cache of
 * prepared statements.
 */
sqlite3_stmt *db_query(struct meta_db *db, const char *sql,
		       const uint64_t *values, size_t count);

/* Binds the integers after `sql` to ?1, ?2 and so on. */
#define DB_QUERY(db, sql, ...)                                                 \
	db_query(db, sql, (const uint64_t[]){ 0, ##__VA_ARGS__ } + 1,          \
		 ARRAY_COUNT(((const uint64_t[]){ 0, ##__VA_ARGS__ })) - 1)

static inline bool db_row(sqlite3_stmt *stmt)
{
	return sqlite3_step(stmt) == SQLITE_ROW;
}

static inline uint64_t db_int(sqlite3_stmt *stmt, int column)
{
	return (uint64_t)sqlite3_column_int64(stmt, column);
}

/* Resets `stmt`. Returns its failure if it had one, or else `result`. */
int db_finish(struct meta_db *db, sqlite3_stmt *stmt, int result);

/* Steps `stmt` to its end, and finishes it. */
int db_run(struct meta_db *db, sqlite3_stmt *stmt);

/* Finishes `stmt` with the first column of its first row, or -ENOENT. */
int db_one_int(struct meta_db *db, sqlite3_stmt *stmt, uint64_t *out);

/* Runs statements that are not worth keeping prepared. */
int db_exec(struct meta_db *db, const char *sql);

int db_errno(struct meta_db *db, int sqlite_code);

/*
 * These decode a row of `SELECT *`, or return -EIO. The caller releases an
 * inode.
 */
int db_inode_read(sqlite3_stmt *stmt, struct meta_inode *out);
int db_dirent_read(sqlite3_stmt *stmt, struct meta_dirent *out);
int db_extent_read(sqlite3_stmt *stmt, struct meta_extent *out);
int db_run_read(sqlite3_stmt *stmt, struct meta_run *out);

/* Writes the counters that differ from `before`. */
int db_counters_save(struct meta_db *db, const struct meta_counters *before);

/* Gives a new, empty database its settings and tables. */
int db_schema_create(struct meta_db *db);

/* -EUCLEAN unless the tables and indexes are exactly the format's. */
int db_schema_check(struct meta_db *db);

#endif
