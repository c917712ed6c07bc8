/* The extent table. */
#include "meta/db.h"

static bool fits_run(uint64_t index, uint64_t count)
{
	return index < RUN_PAGES && count && count <= RUN_PAGES - index;
}

int db_extent_read(sqlite3_stmt *stmt, struct meta_extent *out)
{
	uint64_t page = db_int(stmt, 1), count = db_int(stmt, 2);
	uint64_t run = db_int(stmt, 3), index = db_int(stmt, 4);

	if (page >= FILE_BYTES_MAX / PAGE_BYTES || run >= META_ID_LIMIT ||
	    !count || count > SEGMENT_PAGES - page % SEGMENT_PAGES ||
	    (run == RUN_LOST ? index != 0 : !fits_run(index, count)))
		return -EIO;
	*out = (struct meta_extent){ .ino = db_int(stmt, 0),
				     .page = page,
				     .count = count,
				     .run = run,
				     .index = index };
	return 0;
}

int meta_extent_list(struct meta_db *db, uint64_t ino, uint64_t page,
		     uint64_t end_page, struct meta_extent *out, int capacity)
{
	sqlite3_stmt *stmt =
		DB_QUERY(db,
			 "SELECT * FROM extent WHERE ino = ?1"
			 " AND page >= ?2 AND page < ?3 ORDER BY page",
			 ino, page, MIN(end_page, (uint64_t)INT64_MAX));
	int count = 0;

	for (; count < capacity && db_row(stmt); count++) {
		if (db_extent_read(stmt, &out[count]) ||
		    out[count].page < page || out[count].page >= end_page)
			return db_finish(db, stmt, -EIO);
		page = out[count].page + out[count].count;
	}
	return db_finish(db, stmt, count);
}

int meta_extent_put(struct meta_db *db, const struct meta_extent *extent)
{
	return db_run(db,
		      DB_QUERY(db, "REPLACE INTO extent VALUES (?, ?, ?, ?, ?)",
			       extent->ino, extent->page, extent->count,
			       extent->run, extent->index));
}

int meta_extent_delete(struct meta_db *db, uint64_t ino, uint64_t page)
{
	return db_run(
		db,
		DB_QUERY(db, "DELETE FROM extent WHERE ino = ?1 AND page = ?2",
			 ino, page));
}

struct slice {
	uint64_t index, count;
};

/*
 * Adds a run's extents to its masks, from the slice `from` on. It stops at the
 * second extent of one slice, since a third could add nothing. Then it sets
 * `from` to the next slice and returns 1.
 */
static int add_slices(struct meta_db *db, uint64_t run, struct slice *from,
		      uint32_t *live, uint32_t *shared)
{
	sqlite3_stmt *stmt = DB_QUERY(
		db,
		"SELECT run_index, count FROM extent INDEXED BY extent_run"
		" WHERE run = ?1 AND (run_index, count) >= (?2, ?3)"
		" ORDER BY run_index, count",
		run, from->index, from->count);
	uint32_t last_mask = 0;

	while (*shared != RUN_ALL && db_row(stmt)) {
		uint64_t index = db_int(stmt, 0), count = db_int(stmt, 1);
		bool goes_back = index < from->index ||
				 (index == from->index && count < from->count);

		if (!fits_run(index, count) || goes_back)
			return db_finish(db, stmt, -EIO);

		uint32_t mask = run_mask(index, count);
		*shared |= *live & mask;
		*live |= mask;
		if (mask == last_mask) {
			*from = (struct slice){ index, count + 1 };
			return db_finish(db, stmt, 1);
		}
		last_mask = mask;
	}
	return db_finish(db, stmt, 0);
}

int meta_extent_usage(struct meta_db *db, uint64_t run, uint32_t *live_out,
		      uint32_t *shared_out)
{
	struct slice from = { 0, 0 };
	uint32_t live = 0, shared = 0;
	int more;

	do
		more = add_slices(db, run, &from, &live, &shared);
	while (more > 0);
	*live_out = live;
	*shared_out = shared;
	return more;
}
