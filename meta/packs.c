/* The pack table: how much of each pack is worth keeping. */
#include "meta/db.h"

static int list(struct meta_db *db, sqlite3_stmt *stmt, struct meta_pack *out,
		int capacity)
{
	int count = 0;

	for (; count < capacity && db_row(stmt); count++) {
		if (db_int(stmt, 0) >= META_ID_LIMIT ||
		    db_int(stmt, 1) > PACK_BYTES)
			return db_finish(db, stmt, -EIO);
		out[count] =
			(struct meta_pack){ .id = db_int(stmt, 0),
					    .bytes = db_int(stmt, 1),
					    .live_bytes = db_int(stmt, 2) };
	}
	return db_finish(db, stmt, count);
}

int meta_pack_get(struct meta_db *db, uint64_t id, struct meta_pack *out)
{
	int count =
		list(db, DB_QUERY(db, "SELECT * FROM pack WHERE id = ?1", id),
		     out, 1);

	return count ? MIN(count, 0) : -ENOENT;
}

int meta_pack_list(struct meta_db *db, uint64_t after_id, struct meta_pack *out,
		   int capacity)
{
	return list(db,
		    DB_QUERY(db, "SELECT * FROM pack WHERE id > ?1 ORDER BY id",
			     after_id),
		    out, capacity);
}

int meta_pack_list_dead(struct meta_db *db, uint64_t after_id,
			struct meta_pack *out, int capacity)
{
	return list(db,
		    DB_QUERY(db,
			     "SELECT * FROM pack INDEXED BY pack_dead"
			     " WHERE live_bytes = 0 AND id > ?1 ORDER BY id",
			     after_id),
		    out, capacity);
}

int meta_pack_grow(struct meta_db *db, uint64_t id, uint32_t bytes)
{
	struct meta_pack pack = { 0 };
	int err = meta_pack_get(db, id, &pack);

	if (err && err != -ENOENT)
		return err;
	if (!err && pack.bytes >= bytes)
		return 0;
	db->counters.of[COUNTER_PACK_BYTES] += bytes - pack.bytes;
	return db_run(db, DB_QUERY(db,
				   "INSERT INTO pack VALUES (?1, ?2, 0)"
				   " ON CONFLICT DO UPDATE SET bytes = ?2",
				   id, bytes));
}

int meta_pack_add_live(struct meta_db *db, uint64_t id, int64_t bytes)
{
	return db_run(db,
		      DB_QUERY(db,
			       "UPDATE pack SET live_bytes = live_bytes + ?2"
			       " WHERE id = ?1",
			       id, bytes));
}

int meta_pack_delete(struct meta_db *db, uint64_t id)
{
	struct meta_pack pack = { 0 };
	int err = meta_pack_get(db, id, &pack);

	if (err)
		return err == -ENOENT ? 0 : err;
	db->counters.of[COUNTER_PACK_BYTES] -= pack.bytes;
	return db_run(db, DB_QUERY(db, "DELETE FROM pack WHERE id = ?1", id));
}
