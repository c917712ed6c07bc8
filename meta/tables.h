/*
 * The tables that hold what cannot be derived, for code that treats their
 * rows alike. Private to meta/.
 */
#ifndef META_TABLES_H
#define META_TABLES_H

#include "meta/db.h"

struct db_table {
	const char *name;
	const char *select_all;
	const char *select_from; /* the rows from key (?1, ?2) on, in order */
	const char *insert;
	const char *insert_old; /* into a temporary table of meta/merge.c */
	int key_columns;
	int integer_columns; /* which come first; the rest are blobs */
	int (*check)(sqlite3_stmt *stmt);
	int key_at; /* the first column of the key */
};

enum {
	DB_TABLE_INODE,
	DB_TABLE_DIRENT,
	DB_TABLE_EXTENT,
	DB_TABLE_RUN,
	DB_TABLE_COUNT
};

extern const struct db_table db_tables[DB_TABLE_COUNT];

/* The extents again, from an index that holds all their columns. */
extern const struct db_table db_extent_index;

/* -EIO if the present row of either SELECT breaks the format. */
int db_table_check_row(const struct db_table *table, sqlite3_stmt *stmt);

#endif
