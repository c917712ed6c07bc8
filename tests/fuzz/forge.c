#include "tests/fuzz/forge.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/label.h"
#include "base/util.h"
#include "meta/db_page.h"
#include "tests/fuzz/fuzz.h"

/* The first two go through SQL, and the last two break checksums. */
enum action { SET_CELL, DELETE_ROW, SET_DATABASE_BYTE, SET_BYTE, CUT_FILE };

struct change {
	uint8_t action, place, column, row;
	uint32_t value;
};

static const struct table {
	const char *name, *key;
} tables[] = { { "counter", "name" },
	       { "inode", "ino" },
	       { "dirent", "parent, cookie" },
	       { "extent", "ino, page" },
	       { "run", "id" },
	       { "pack", "id" } };

static char scratch[] = "/dev/shm/pleatfs-fuzz-XXXXXX";
static int scratch_fd = -1;
static glob_t originals;
static size_t prefix_bytes;

static enum action action_of(const struct change *change)
{
	unsigned odds = change->action % 16;

	return odds > CUT_FILE ? SET_CELL : odds;
}

static int remove_file(const char *path, const struct stat *status, int kind,
		       struct FTW *place)
{
	(void)status;
	/* The reserve stays from one input to the next: it is slow to make. */
	if (kind == FTW_F && strcmp(path + place->base, RESERVE_FILE) != 0)
		unlink(path);
	return 0;
}

static void remove_scratch(void)
{
	nftw(scratch, remove_file, 4, FTW_PHYS);
	unlinkat(scratch_fd, RESERVE_FILE, 0);
	unlinkat(scratch_fd, PACKS_DIR, AT_REMOVEDIR);
	rmdir(scratch);
}

static void start(const char *original)
{
	const char *const patterns[] = { SUPERBLOCK_FILE, "meta.*",
					 PACKS_DIR "/*" };
	char pattern[PATH_MAX];

	for (size_t i = 0; i < ARRAY_COUNT(patterns); i++) {
		snprintf(pattern, sizeof(pattern), "%s/%s", original,
			 patterns[i]);
		require(!glob(pattern, i ? GLOB_APPEND : 0, NULL, &originals));
	}
	prefix_bytes = strlen(original) + 1;
	require(mkdtemp(scratch));
	scratch_fd = open(scratch, O_RDONLY | O_DIRECTORY);
	require(!mkdirat(scratch_fd, PACKS_DIR, 0700));
	atexit(remove_scratch);
}

static void copy_original(const char *path)
{
	static uint8_t bytes[MIB];
	int from = open(path, O_RDONLY);
	int to = io_open(scratch_fd, path + prefix_bytes, O_WRONLY | O_CREAT);
	ssize_t size = read(from, bytes, sizeof(bytes));

	require(size >= 0 && size < MIB && !io_write(to, bytes, size, 0));
	close(from);
	close(to);
}

/* Mostly near an id of the store, or near a power of two. */
static int64_t number_of(uint32_t value)
{
	uint64_t small = value >> 8 & 63, sign = value & 128 ? -1 : 1;

	if (value % 4 == 0)
		return (int64_t)(sign * (1ULL << small) + (value >> 16) % 3 -
				 1);
	return value % 4 == 1 ? (int32_t)value >> 2 : (int64_t)small;
}

static void run_sql(sqlite3 *db, char *sql)
{
	/* A change that breaks a key is refused, and that is no matter. */
	sqlite3_exec(db, sql, NULL, NULL, NULL);
	sqlite3_free(sql);
}

static void set_cell(sqlite3 *db, const char *table, const char *where,
		     const struct change *change)
{
	char *select = sqlite3_mprintf("SELECT * FROM %s", table);
	sqlite3_stmt *stmt = NULL;

	require(!sqlite3_prepare_v2(db, select, -1, &stmt, NULL));

	int index = change->column % sqlite3_column_count(stmt);
	const char *column = sqlite3_column_name(stmt, index);
	unsigned at = (change->value >> 8) % 40;

	if (strcmp(sqlite3_column_decltype(stmt, index), "BLOB") != 0)
		run_sql(db, sqlite3_mprintf("UPDATE %s SET %s = %lld %s", table,
					    column, number_of(change->value),
					    where));
	else
		run_sql(db,
			sqlite3_mprintf(
				"UPDATE %s SET %s = CAST(ifnull(substr(%s, 1,"
				" %u), '') || x'%02x' || ifnull(substr(%s, %u),"
				" '') AS BLOB) %s",
				table, column, column, at, change->value & 0xff,
				column, change->value >> 30 ? at + 2 : 999,
				where));
	sqlite3_finalize(stmt);
	sqlite3_free(select);
}

static void change_row(sqlite3 *db, const struct change *change)
{
	const struct table *table =
		&tables[change->place % ARRAY_COUNT(tables)];
	char *where = sqlite3_mprintf(
		"WHERE (%s) = (SELECT %s FROM %s LIMIT 1"
		" OFFSET %u %% (SELECT max(1, count(*)) FROM %s))",
		table->key, table->key, table->name, change->row, table->name);

	if (action_of(change) == SET_CELL)
		set_cell(db, table->name, where, change);
	else
		run_sql(db, sqlite3_mprintf("DELETE FROM %s %s", table->name,
					    where));
	sqlite3_free(where);
}

static void change_rows(const struct change *changes, size_t count)
{
	char *path = sqlite3_mprintf("%s/" DATABASE_FILE, scratch);
	sqlite3 *db = NULL;

	require(!sqlite3_open(path, &db));
	run_sql(db, sqlite3_mprintf("PRAGMA locking_mode = EXCLUSIVE"));
	for (size_t i = 0; i < count; i++)
		if (action_of(&changes[i]) <= DELETE_ROW)
			change_row(db, &changes[i]);
	sqlite3_close(db);
	sqlite3_free(path);
}

static void change_file(const char *name, const struct change *change)
{
	int fd = io_open(scratch_fd, name, O_RDWR | O_CREAT);
	uint64_t size = 0;

	require(!io_size(fd, &size));
	size = change->value % (size + 1);
	require(action_of(change) == CUT_FILE
			? !io_truncate(fd, size)
			: !io_write(fd, &change->row, 1, size));
	close(fd);
}

static void stamp_database(void)
{
	int label_fd = io_open(scratch_fd, SUPERBLOCK_FILE, O_RDONLY);
	int fd = io_open(scratch_fd, DATABASE_FILE, O_RDWR);
	uint8_t page[DB_PAGE_BYTES];
	struct label label;

	require(!label_read(label_fd, 0, &label));
	for (uint64_t at = 0; !io_read(fd, page, sizeof(page), at);
	     at += sizeof(page)) {
		db_page_stamp(label.identity.uuid, at / sizeof(page) + 1, page);
		require(!io_write(fd, page, sizeof(page), at));
	}
	close(label_fd);
	close(fd);
}

const char *forge_store(const char *original, const uint8_t *input, size_t size)
{
	struct change changes[16];
	size_t count = MIN(size, sizeof(changes)) / sizeof(*changes);

	memcpy(changes, input, count * sizeof(*changes));
	if (scratch_fd < 0)
		start(original);
	nftw(scratch, remove_file, 4, FTW_PHYS);
	for (size_t i = 0; i < originals.gl_pathc; i++)
		copy_original(originals.gl_pathv[i]);

	change_rows(changes, count);
	for (size_t i = 0; i < count; i++)
		if (action_of(&changes[i]) == SET_DATABASE_BYTE)
			change_file(DATABASE_FILE, &changes[i]);
	stamp_database();
	for (size_t i = 0; i < count; i++) {
		size_t file = changes[i].place % originals.gl_pathc;

		if (action_of(&changes[i]) >= SET_BYTE)
			change_file(originals.gl_pathv[file] + prefix_bytes,
				    &changes[i]);
	}
	return scratch;
}
