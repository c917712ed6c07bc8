#include "meta/salvage.h"

#include "meta/audit.h"

enum { HALF_BITS = 63 };

/* Both columns of a key as one number, so that keys can be bisected. */
typedef unsigned __int128 wide_key;

#define KEY_END ((wide_key)1 << 2 * HALF_BITS)

struct salvage {
	struct meta_db *from;
	const struct db_table *table;
	salvage_visit *visit;
	void *arg;
	wide_key next;
	uint64_t damage; /* the bad page that is being skipped */
	bool whole;
};

static sqlite3_stmt *rows_from(struct salvage *salvage, wide_key key)
{
	return DB_QUERY(salvage->from, salvage->table->select_from,
			(uint64_t)(key >> HALF_BITS),
			(uint64_t)key & INT64_MAX);
}

static wide_key key_of(const struct db_table *table, sqlite3_stmt *stmt)
{
	uint64_t minor =
		table->key_columns > 1 ? db_int(stmt, table->key_at + 1) : 0;

	return (wide_key)(db_int(stmt, table->key_at) & INT64_MAX)
		       << HALF_BITS |
	       (minor & INT64_MAX);
}

/*
 * -EIO if reading from `key` runs into the damage, and 0 if it is past that.
 * Another bad page counts as past it, since sound ones may lie between.
 */
static int probe(struct salvage *salvage, wide_key key)
{
	if (key >= KEY_END)
		return 0;

	sqlite3_stmt *stmt = rows_from(salvage, key);
	bool behind = db_row(stmt) && key_of(salvage->table, stmt) < key;

	int err = db_finish(salvage->from, stmt, behind ? -EIO : 0);
	bool is_same = vfs_take_damage(salvage->from->vfs) == salvage->damage;

	return err == -EIO && !is_same && !behind ? 0 : err;
}

/*
 * Finds the first key past the damage, by doubling the step and then bisecting.
 */
static int skip_damage(struct salvage *salvage)
{
	wide_key bad = salvage->next, good = bad + 1;
	int err;

	salvage->damage = vfs_take_damage(salvage->from->vfs);
	while ((err = probe(salvage, good)) == -EIO) {
		bad = good;
		good += good - salvage->next;
	}
	while (!err && good - bad > 1) {
		wide_key middle = bad + (good - bad) / 2;

		err = probe(salvage, middle);
		*(err ? &bad : &good) = middle;
		err = err == -EIO ? 0 : err;
	}
	salvage->next = good;
	salvage->whole = false;
	return err;
}

static int copy_row(struct salvage *salvage, sqlite3_stmt *row)
{
	int err = db_table_check_row(salvage->table, row);

	salvage->whole &= !err;
	if (err)
		return err == -EIO ? 0 : err;
	return salvage->visit(salvage->arg, salvage->table, row);
}

int salvage_insert(struct meta_db *to, const char *sql, sqlite3_stmt *row)
{
	sqlite3_stmt *insert = DB_QUERY(to, sql);

	for (int i = 0; i < sqlite3_column_count(row); i++)
		if (sqlite3_bind_value(insert, i + 1,
				       sqlite3_column_value(row, i)) ==
		    SQLITE_NOMEM)
			return -ENOMEM;
	return db_run(to, insert);
}

/* Copies up to the end of the table, or up to damage, which it then skips. */
static int copy_stretch(struct salvage *salvage)
{
	sqlite3_stmt *stmt = rows_from(salvage, salvage->next);
	int write_err = 0;

	while (!write_err && db_row(stmt)) {
		wide_key after = key_of(salvage->table, stmt) + 1;

		salvage->next = MAX(salvage->next, after);
		write_err = copy_row(salvage, stmt);
	}

	int err = db_finish(salvage->from, stmt, 0);
	if (write_err)
		return write_err;
	if (err == -EIO)
		return skip_damage(salvage);
	salvage->next = KEY_END;
	return err;
}

static int copy_table(struct salvage *salvage, const struct db_table *table)
{
	int err = 0;

	salvage->table = table;
	salvage->whole = true;
	for (salvage->next = 0; !err && salvage->next < KEY_END;)
		err = copy_stretch(salvage);
	return err;
}

int salvage_check_reads(struct meta_db *db)
{
	return meta_read_failures(db) ? -EIO : 0;
}

int salvage_each_row(struct meta_db *from, salvage_visit *visit, void *arg,
		     bool *whole)
{
	struct salvage salvage = { .from = from, .visit = visit, .arg = arg };
	int err = 0;

	*whole = true;
	for (size_t i = 0; !err && i < DB_TABLE_COUNT; i++) {
		err = copy_table(&salvage, &db_tables[i]);
		if (!err && i == DB_TABLE_EXTENT && !salvage.whole)
			err = copy_table(&salvage, &db_extent_index);
		*whole &= salvage.whole;
	}
	return err ? err : salvage_check_reads(from);
}

int salvage_look_up(struct meta_db *db, const struct db_table *table,
		    sqlite3_stmt *row)
{
	struct salvage salvage = { .from = db, .table = table };
	wide_key key = key_of(table, row);
	sqlite3_stmt *stmt = rows_from(&salvage, key);
	bool found = db_row(stmt) && key_of(table, stmt) == key;

	return db_finish(db, stmt,
			 found ? db_table_check_row(table, stmt) : -ENOENT);
}

static int insert_row(void *to, const struct db_table *table, sqlite3_stmt *row)
{
	return salvage_insert(to, table->insert, row);
}

int meta_salvage(struct meta_db *from, struct meta_db *to, bool *whole)
{
	return salvage_each_row(from, insert_row, to, whole);
}
