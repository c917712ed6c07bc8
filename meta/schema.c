/* The tables. Their text is part of the format: opening compares it. */
#include <string.h>

#include "meta/db.h"

static const char *const schema[] = {
	"CREATE TABLE counter (name TEXT PRIMARY KEY, value INTEGER)"
	" WITHOUT ROWID",

	"CREATE TABLE inode (ino INTEGER PRIMARY KEY, mode INTEGER,"
	" nlink INTEGER, uid INTEGER, gid INTEGER, size INTEGER, pages INTEGER,"
	" parent INTEGER, rdev INTEGER, atime INTEGER, atime_ns INTEGER,"
	" mtime INTEGER, mtime_ns INTEGER, ctime INTEGER, ctime_ns INTEGER,"
	" trimming INTEGER, target BLOB, xattrs BLOB)",
	"CREATE INDEX inode_orphan ON inode (ino)"
	" WHERE nlink = 0 OR trimming = 1",

	"CREATE TABLE dirent (parent INTEGER, cookie INTEGER, ino INTEGER,"
	" type INTEGER, name BLOB, PRIMARY KEY (parent, cookie)) WITHOUT ROWID",
	"CREATE UNIQUE INDEX dirent_name ON dirent (parent, name)",

	"CREATE TABLE extent (ino INTEGER, page INTEGER, count INTEGER,"
	" run INTEGER, run_index INTEGER, PRIMARY KEY (ino, page))"
	" WITHOUT ROWID",
	"CREATE INDEX extent_run ON extent (run, run_index, count)",

	"CREATE TABLE run (id INTEGER PRIMARY KEY, pack INTEGER,"
	" pack_offset INTEGER, kind INTEGER, effort INTEGER, live INTEGER,"
	" shared INTEGER, page_table BLOB)",
	"CREATE INDEX run_pack ON run (pack)",

	"CREATE TABLE pack (id INTEGER PRIMARY KEY, bytes INTEGER,"
	" live_bytes INTEGER)",
	"CREATE INDEX pack_dead ON pack (id) WHERE live_bytes = 0",
};

int db_schema_create(struct meta_db *db)
{
	int reserved_bytes = DB_CHECKSUM_BYTES;

	sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_RESERVE_BYTES,
			     &reserved_bytes);
	/*
	 * The order matters. Once the journal mode is WAL, SQLite silently
	 * ignores changes to page_size and auto_vacuum.
	 */
	int err = db_exec(db, "PRAGMA page_size = 4096;"
			      "PRAGMA journal_mode = OFF;"
			      "PRAGMA auto_vacuum = INCREMENTAL;"
			      "BEGIN");

	for (size_t i = 0; !err && i < ARRAY_COUNT(schema); i++)
		err = db_exec(db, schema[i]);
	return err ? err : db_exec(db, "COMMIT; PRAGMA journal_mode = WAL");
}

int db_schema_check(struct meta_db *db)
{
	sqlite3_stmt *stmt = DB_QUERY(db, "SELECT sql FROM sqlite_schema");
	size_t known = 0;

	/* A compatible feature may add tables, so others are let be. */
	while (db_row(stmt)) {
		const char *sql = (const char *)sqlite3_column_text(stmt, 0);

		for (size_t i = 0; sql && i < ARRAY_COUNT(schema); i++)
			known += !strcmp(sql, schema[i]);
	}
	return db_finish(db, stmt, known == ARRAY_COUNT(schema) ? 0 : -EUCLEAN);
}
