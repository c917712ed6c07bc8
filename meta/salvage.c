/* Copies rows out of a damaged database, stepping over what cannot be read. */
#include "meta/audit.h"
#include "meta/tables.h"

enum { HALF_BITS = 63 };

/* Both columns of a key as one number, so that keys can be bisected. */
typedef unsigned __int128 wide_key;

#define KEY_END ((wide_key)1 << 2 * HALF_BITS)

struct salvage {
	struct meta_db *from, *to;
	const struct db_table *table;
	wide_key next;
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
	uint64_t minor = table->key_columns > 1 ? db_int(stmt, 1) : 0;

	return (wide_key)(db_int(stmt, 0) & INT64_MAX) << HALF_BITS |
	       (minor & INT64_MAX);
}

/* 0 if reading can go on from `key`, and -EIO if it runs into the damage. */
static int probe(struct salvage *salvage, wide_key key)
{
	if (key >= KEY_END)
		return 0;

	sqlite3_stmt *stmt = rows_from(salvage, key);
	bool behind = db_row(stmt) && key_of(salvage->table, stmt) < key;

	return db_finish(salvage->from, stmt, behind ? -EIO : 0);
}

/* Strides further each time until it lands past the damage, then bisects. */
static int skip_damage(struct salvage *salvage)
{
	wide_key bad = salvage->next, good = bad + 1;
	int err;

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

	sqlite3_stmt *insert = DB_QUERY(salvage->to, salvage->table->insert);
	for (int i = 0; i < sqlite3_column_count(row); i++)
		if (sqlite3_bind_value(insert, i + 1,
				       sqlite3_column_value(row, i)) ==
		    SQLITE_NOMEM)
			return -ENOMEM;
	return db_run(salvage->to, insert);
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

int meta_salvage(struct meta_db *from, struct meta_db *to, bool *whole)
{
	struct salvage salvage = { .from = from, .to = to, .whole = true };
	int err = 0;

	for (size_t i = 0; !err && i < DB_TABLE_COUNT; i++) {
		salvage.table = &db_tables[i];
		for (salvage.next = 0; !err && salvage.next < KEY_END;)
			err = copy_stretch(&salvage);
	}
	*whole = salvage.whole;
	return err;
}
