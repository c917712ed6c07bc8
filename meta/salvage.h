/* Reads rows out of a damaged database. Private to meta/. */
#ifndef META_SALVAGE_H
#define META_SALVAGE_H

#include "meta/tables.h"

typedef int salvage_visit(void *arg, const struct db_table *table,
			  sqlite3_stmt *row);

/*
 * Visits every row that is readable and well formed, perhaps twice, and sets
 * `*whole` to whether that was all of them. It steps over bad bytes, but it
 * fails if the host could not read some.
 */
int salvage_each_row(struct meta_db *from, salvage_visit *visit, void *arg,
		     bool *whole);

/* Returns -EIO if the host has ever failed a read of `db`. */
int salvage_check_reads(struct meta_db *db);

/*
 * Returns 0 if `db` has a sound row with the key of `row`, -ENOENT if it has
 * none, and -EIO if damage hides the answer.
 */
int salvage_look_up(struct meta_db *db, const struct db_table *table,
		    sqlite3_stmt *row);

/* Runs `sql`, a literal, with the columns of `row` as its values. */
int salvage_insert(struct meta_db *to, const char *sql, sqlite3_stmt *row);

#endif
