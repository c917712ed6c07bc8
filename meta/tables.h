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
	int key_columns;
	int integer_columns; /* which come first; the rest are blobs */
	int (*check)(sqlite3_stmt *stmt);
};

enum { DB_TABLE_COUNT = 4 };

extern const struct db_table db_tables[DB_TABLE_COUNT];

/* -EIO if the present row of either SELECT breaks the format. */
int db_table_check_row(const struct db_table *table, sqlite3_stmt *stmt);

#endif
