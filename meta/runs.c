/* The run table, and the page table inside each row. */
#include <assert.h>
#include <endian.h>
#include <string.h>

#include "cpu_ref/encodings.h"
#include "meta/db.h"

struct __attribute__((packed)) stored_page {
	uint32_t crc;
	uint16_t plain_bytes, encoded_bytes;
	uint8_t codec, param;
};

static_assert(sizeof(struct stored_page) == 10, "a page table entry");

/*
 * Every page has at least one encoded byte. Otherwise a pack could have live
 * pages but no live bytes, and would be deleted.
 */
static bool is_valid_page(const struct page_info *page, enum run_kind kind)
{
	if (page->codec == CODEC_ZERO)
		return !page->plain_bytes && !page->encoded_bytes;
	return encoding_find(kind, page->codec) && page->encoded_bytes &&
	       page->plain_bytes <= PAGE_BYTES &&
	       page->encoded_bytes <= page->plain_bytes;
}

int meta_run_parse_table(struct meta_run *run, const void *table, size_t size)
{
	const struct stored_page *stored = table;
	size_t count = size / sizeof(*stored);

	if (!count || count > RUN_PAGES || size % sizeof(*stored))
		return -EIO;
	memset(run->pages, 0, sizeof(run->pages));
	for (size_t i = 0; i < count; i++) {
		run->pages[i] = (struct page_info){
			.crc = le32toh(stored[i].crc),
			.plain_bytes = le16toh(stored[i].plain_bytes),
			.encoded_bytes = le16toh(stored[i].encoded_bytes),
			.codec = stored[i].codec,
			.param = stored[i].param,
		};
		if (!is_valid_page(&run->pages[i], run->kind))
			return -EIO;
	}
	run->count = count;
	return 0;
}

uint32_t meta_run_bytes(const struct meta_run *run, uint32_t mask)
{
	uint32_t bytes = 0;

	for (unsigned i = 0; i < run->count; i++)
		bytes += (mask >> i & 1) * run->pages[i].encoded_bytes;
	return bytes;
}

int db_run_read(sqlite3_stmt *stmt, struct meta_run *out)
{
	const void *table = sqlite3_column_blob(stmt, 7);
	size_t table_bytes = sqlite3_column_bytes(stmt, 7);
	uint64_t offset = db_int(stmt, 2), kind = db_int(stmt, 3);

	out->id = db_int(stmt, 0);
	out->pack = db_int(stmt, 1);
	out->offset = offset;
	out->kind = kind;
	out->effort = db_int(stmt, 4);
	out->live = db_int(stmt, 5);
	out->shared = db_int(stmt, 6);
	if (!table || kind >= RUN_KIND_COUNT || out->id >= META_ID_LIMIT ||
	    meta_run_parse_table(out, table, table_bytes) ||
	    offset > PACK_BYTES - meta_run_bytes(out, RUN_ALL))
		return -EIO;
	return 0;
}

static int first_row(struct meta_db *db, sqlite3_stmt *stmt,
		     struct meta_run *out)
{
	return db_finish(db, stmt,
			 db_row(stmt) ? db_run_read(stmt, out) : -ENOENT);
}

int meta_run_get(struct meta_db *db, uint64_t id, struct meta_run *out)
{
	return first_row(
		db, DB_QUERY(db, "SELECT * FROM run WHERE id = ?1", id), out);
}

int meta_run_next(struct meta_db *db, uint64_t id, struct meta_run *out)
{
	return first_row(
		db,
		DB_QUERY(db, "SELECT * FROM run WHERE id > ?1 ORDER BY id", id),
		out);
}

int meta_run_next_in_pack(struct meta_db *db, uint64_t pack, uint64_t id,
			  struct meta_run *out)
{
	return first_row(db,
			 DB_QUERY(db,
				  "SELECT * FROM run WHERE pack = ?1"
				  " AND id > ?2 ORDER BY id",
				  pack, id),
			 out);
}

void meta_run_count(const struct meta_run *run, int sign,
		    struct meta_counters *counters)
{
	uint64_t times = (uint64_t)(int64_t)sign;

	for (unsigned i = 0; i < run->count; i++) {
		const struct page_info *page = &run->pages[i];

		if (!(run->live >> i & 1) || page->codec == CODEC_ZERO)
			continue;
		counters->of[COUNTER_PAGES + page->codec] += times;
		counters->of[COUNTER_BYTES + page->codec] +=
			times * page->encoded_bytes;
	}
	counters->of[COUNTER_SHARED_BYTES] +=
		times * meta_run_bytes(run, run->shared);
}

static int account(struct meta_db *db, const struct meta_run *run, int sign)
{
	int64_t bytes = meta_run_bytes(run, run->live);

	meta_run_count(run, sign, &db->counters);
	return meta_pack_add_live(db, run->pack, sign * bytes);
}

static int write_row(struct meta_db *db, const struct meta_run *run)
{
	struct stored_page table[RUN_PAGES];

	for (unsigned i = 0; i < run->count; i++)
		table[i] = (struct stored_page){
			.crc = htole32(run->pages[i].crc),
			.plain_bytes = htole16(run->pages[i].plain_bytes),
			.encoded_bytes = htole16(run->pages[i].encoded_bytes),
			.codec = run->pages[i].codec,
			.param = run->pages[i].param,
		};

	sqlite3_stmt *stmt =
		DB_QUERY(db, "REPLACE INTO run VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
			 run->id, run->pack, run->offset, run->kind,
			 run->effort, run->live, run->shared);
	sqlite3_bind_blob(stmt, 8, table, run->count * (int)sizeof(*table),
			  SQLITE_STATIC);
	return db_run(db, stmt);
}

/*
 * Replacing the row would also rewrite its entry in the index by pack, which
 * is one more page in the WAL.
 */
static int write_masks(struct meta_db *db, const struct meta_run *run)
{
	return db_run(db, DB_QUERY(db,
				   "UPDATE run SET live = ?2, shared = ?3"
				   " WHERE id = ?1",
				   run->id, run->live, run->shared));
}

static int put(struct meta_db *db, const struct meta_run *old,
	       const struct meta_run *run,
	       int (*write)(struct meta_db *, const struct meta_run *))
{
	struct meta_run next = *run;
	int err = meta_extent_usage(db, run->id, &next.live, &next.shared);

	if (!err && old)
		err = account(db, old, -1);
	if (err)
		return err;
	if (!next.live)
		return db_run(db, DB_QUERY(db, "DELETE FROM run WHERE id = ?1",
					   run->id));
	err = account(db, &next, 1);
	return err ? err : write(db, &next);
}

int meta_run_put(struct meta_db *db, const struct meta_run *old,
		 const struct meta_run *run)
{
	return put(db, old, run, write_row);
}

int meta_run_settle(struct meta_db *db, uint64_t id)
{
	struct meta_run run = { 0 };
	int err = meta_run_get(db, id, &run);

	if (err)
		return err == -ENOENT ? 0 : err;
	return put(db, &run, &run, write_masks);
}
