#include "meta/search.h"

#include "cpu_ref/encodings.h"
#include "meta/db.h"

int meta_parent_next(struct meta_db *db, uint64_t ino, uint64_t *out)
{
	int err = db_one_int(db,
			     DB_QUERY(db,
				      "SELECT parent FROM dirent"
				      " WHERE parent > ?1 ORDER BY parent",
				      ino),
			     out);

	return !err && (*out <= ino || *out >= META_ID_LIMIT) ? -EIO : err;
}

int meta_extent_list_of_run(struct meta_db *db, const struct meta_extent *after,
			    struct meta_extent *out, int capacity)
{
	sqlite3_stmt *stmt = DB_QUERY(
		db,
		"SELECT * FROM extent INDEXED BY extent_run WHERE run = ?1"
		" AND (run_index, count, ino, page) > (?2, ?3, ?4, ?5)"
		" ORDER BY run_index, count, ino, page",
		after->run, after->index, after->count, after->ino,
		after->page);
	int count = 0;

	for (; count < capacity && db_row(stmt); count++)
		if (db_extent_read(stmt, &out[count]) ||
		    out[count].run != after->run)
			return db_finish(db, stmt, -EIO);
	return db_finish(db, stmt, count);
}

int meta_run_note_effort(struct meta_db *db, uint64_t id, uint32_t tried,
			 int effort)
{
	return db_run(db, DB_QUERY(db,
				   "UPDATE run SET effort = ?3 WHERE id = ?1"
				   " AND effort < ?3 AND live & ~?2 = 0",
				   id, tried, effort));
}

/* Returns 0 if some live page has this encoding, and -ENOENT if none has. */
static int find_encoding(struct meta_db *db, const struct encoding *encoding)
{
	struct meta_counters counters;
	uint64_t id;

	if (encoding->kind != RUN_PAGED)
		return db_one_int(db,
				  DB_QUERY(db,
					   "SELECT id FROM run WHERE kind = ?1",
					   encoding->kind),
				  &id);

	int err = meta_counters_get(db, &counters);
	if (err)
		return err;
	return counters.of[COUNTER_PAGES + encoding->codec] ? 0 : -ENOENT;
}

int meta_find_features(struct meta_db *db, uint64_t among, uint64_t *out)
{
	*out = 0;
	for (size_t row = 0; row < encoding_count; row++) {
		const struct encoding *encoding = &encodings[row];

		if (!(encoding->feature & among))
			continue;

		int err = find_encoding(db, encoding);
		if (!err)
			*out |= encoding->feature;
		else if (err != -ENOENT)
			return err;
	}
	return 0;
}
