#include "meta/tables.h"

#include <sys/stat.h>

static int check_inode(sqlite3_stmt *stmt)
{
	struct meta_inode inode;
	int err = db_inode_read(stmt, &inode);

	if (err)
		return err;
	meta_inode_release(&inode);
	if (inode.ino == ROOT_INO && !(S_ISDIR(inode.mode) && inode.nlink))
		return -EIO;
	return inode.ino && db_int(stmt, 1) <= UINT16_MAX ? 0 : -EIO;
}

static bool is_id(uint64_t value)
{
	return value && value < META_ID_LIMIT;
}

static int check_dirent(sqlite3_stmt *stmt)
{
	struct meta_dirent entry;

	if (db_dirent_read(stmt, &entry))
		return -EIO;
	return is_id(entry.parent) && is_id(entry.ino) ? 0 : -EIO;
}

static int check_extent(sqlite3_stmt *stmt)
{
	struct meta_extent extent;

	return db_extent_read(stmt, &extent) || !is_id(extent.ino) ? -EIO : 0;
}

static int check_run(sqlite3_stmt *stmt)
{
	struct meta_run run;

	if (db_run_read(stmt, &run))
		return -EIO;
	return is_id(run.id) && is_id(run.pack) ? 0 : -EIO;
}

#define INSERTS(table, values)                                                 \
	"REPLACE INTO " table " VALUES (" values ")",                          \
		"REPLACE INTO old_" table " VALUES (" values ")"

const struct db_table db_tables[DB_TABLE_COUNT] = {
	{ "inode", "SELECT * FROM inode",
	  "SELECT * FROM inode WHERE ino >= ?1 + (?2 > 0) ORDER BY ino",
	  INSERTS("inode",
		  "?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?"),
	  1, 16, check_inode, 0 },
	{ "dirent", "SELECT * FROM dirent",
	  "SELECT * FROM dirent WHERE (parent, cookie) >= (?1, ?2)"
	  " ORDER BY parent, cookie",
	  INSERTS("dirent", "?, ?, ?, ?, ?"), 2, 4, check_dirent, 0 },
	{ "extent", "SELECT * FROM extent NOT INDEXED",
	  "SELECT * FROM extent WHERE (ino, page) >= (?1, ?2)"
	  " ORDER BY ino, page",
	  INSERTS("extent", "?, ?, ?, ?, ?"), 2, 5, check_extent, 0 },
	{ "run", "SELECT * FROM run",
	  "SELECT * FROM run WHERE id >= ?1 + (?2 > 0) ORDER BY id",
	  INSERTS("run", "?, ?, ?, ?, ?, ?, ?, ?"), 1, 7, check_run, 0 },
};

const struct db_table db_extent_index = {
	"extent",
	NULL,
	"SELECT * FROM extent INDEXED BY extent_run"
	" WHERE (run, run_index) >= (?1, ?2) ORDER BY run, run_index",
	INSERTS("extent", "?, ?, ?, ?, ?"),
	2,
	5,
	check_extent,
	3
};

int db_table_check_row(const struct db_table *table, sqlite3_stmt *stmt)
{
	int columns = sqlite3_column_count(stmt);

	for (int i = 0; i < columns; i++) {
		int type = sqlite3_column_type(stmt, i);

		if (i < table->integer_columns
			    ? type != SQLITE_INTEGER
			    : type != SQLITE_BLOB && type != SQLITE_NULL)
			return -EIO;
	}
	return table->check(stmt);
}
