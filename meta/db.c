#include "meta/db.h"

#include <assert.h>
#include <stdlib.h>

#include "base/blocking.h"

/* How long a checkpoint waits for a reader, or a reader for recovery. */
enum { BUSY_TRIES = 2000, BUSY_SLEEP_NS = 250000 };

static int wait_while_busy(void *unused, int tries)
{
	(void)unused;
	nanosleep(&(struct timespec){ .tv_nsec = BUSY_SLEEP_NS }, NULL);
	return tries < BUSY_TRIES;
}

int db_open(struct vfs *vfs, int flags, struct meta_db **out)
{
	struct meta_db *db = calloc(1, sizeof(*db));

	if (!db)
		return -ENOMEM;
	db->vfs = vfs;

	int code = sqlite3_open_v2(DATABASE_FILE, &db->sqlite,
				   flags | SQLITE_OPEN_NOMUTEX, vfs_name(vfs));
	if (code != SQLITE_OK) {
		int err = db_errno(db, code);

		db_close(db);
		return err;
	}

	sqlite3_extended_result_codes(db->sqlite, 1);
	sqlite3_busy_handler(db->sqlite, wait_while_busy, NULL);
	sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1,
			  NULL);
	/*
	 * A store may be untrusted, so its schema must not be able to run code.
	 */
	sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
	sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	*out = db;
	return 0;
}

void db_close(struct meta_db *db)
{
	if (!db)
		return;
	for (size_t i = 0; i < DB_STATEMENTS; i++)
		sqlite3_finalize(db->prepared[i].stmt);
	sqlite3_close(db->sqlite);
	free(db);
}

static sqlite3_stmt *prepare(struct meta_db *db, const char *sql)
{
	size_t at = (uintptr_t)sql / 8 % DB_STATEMENTS;

	for (size_t probes = 0;
	     db->prepared[at].sql && db->prepared[at].sql != sql; probes++) {
		assert(probes < DB_STATEMENTS);
		at = (at + 1) % DB_STATEMENTS;
	}
	db->prepared[at].sql = sql;
	if (!db->prepared[at].stmt)
		db->prepare_code = sqlite3_prepare_v3(
			db->sqlite, sql, -1, SQLITE_PREPARE_PERSISTENT,
			&db->prepared[at].stmt, NULL);
	return db->prepared[at].stmt;
}

sqlite3_stmt *db_query(struct meta_db *db, const char *sql,
		       const uint64_t *values, size_t count)
{
	blocking_assert_allowed();

	sqlite3_stmt *stmt = prepare(db, sql);
	for (size_t i = 0; i < count; i++)
		sqlite3_bind_int64(stmt, (int)i + 1, (int64_t)values[i]);
	return stmt;
}

int db_finish(struct meta_db *db, sqlite3_stmt *stmt, int result)
{
	/*
	 * A statement that is not reset keeps its read snapshot open, and that
	 * would hold up checkpoints. The reset also reports a step that failed.
	 */
	int code = stmt ? sqlite3_reset(stmt) : db->prepare_code;

	if (code != SQLITE_OK)
		return db_errno(db, code);
	return stmt ? result : -EIO;
}

int db_run(struct meta_db *db, sqlite3_stmt *stmt)
{
	while (db_row(stmt))
		continue;
	return db_finish(db, stmt, 0);
}

int db_one_int(struct meta_db *db, sqlite3_stmt *stmt, uint64_t *out)
{
	bool found = db_row(stmt);

	if (found)
		*out = db_int(stmt, 0);
	return db_finish(db, stmt, found ? 0 : -ENOENT);
}

int db_exec(struct meta_db *db, const char *sql)
{
	blocking_assert_allowed();
	return db_errno(db, sqlite3_exec(db->sqlite, sql, NULL, NULL, NULL));
}

int db_errno(struct meta_db *db, int sqlite_code)
{
	switch (sqlite_code & 0xff) {
	case SQLITE_OK:
		return 0;
	case SQLITE_NOMEM:
		return -ENOMEM;
	case SQLITE_FULL:
		return vfs_full_errno(db->vfs);
	case SQLITE_PERM:
		return vfs_open_errno(db->vfs);
	case SQLITE_IOERR:
		if (sqlite_code == SQLITE_IOERR_NOMEM)
			return -ENOMEM;
		/*
		 * Count the failure here too, because SQLite's temporary files
		 * do not pass through our VFS. The two codes that are left out
		 * mean damage.
		 */
		if (sqlite_code != SQLITE_IOERR_DATA &&
		    sqlite_code != SQLITE_IOERR_DELETE)
			vfs_count_failure(db->vfs);
		return -EIO;
	case SQLITE_BUSY:
		return -EBUSY;
	case SQLITE_INTERRUPT:
		return -EINTR;
	case SQLITE_READONLY:
		return -EROFS;
	default:
		return -EIO;
	}
}
