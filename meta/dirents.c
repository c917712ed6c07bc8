/* The dirent table. Names are bound as blobs, which never equal text. */
#include <string.h>

#include "meta/db.h"

int meta_name_check(const char *name, size_t size)
{
	if (size > NAME_BYTES_MAX)
		return -ENAMETOOLONG;
	if (!size || memchr(name, '/', size) || memchr(name, 0, size) ||
	    (size <= 2 && !memcmp(name, "..", size)))
		return -EINVAL;
	return 0;
}

static sqlite3_stmt *with_name(sqlite3_stmt *stmt, int at, const char *name)
{
	sqlite3_bind_blob(stmt, at, name, (int)strlen(name), SQLITE_STATIC);
	return stmt;
}

int db_dirent_read(sqlite3_stmt *stmt, struct meta_dirent *out)
{
	const char *name = sqlite3_column_blob(stmt, 4);
	size_t size = sqlite3_column_bytes(stmt, 4);

	out->parent = db_int(stmt, 0);
	out->cookie = db_int(stmt, 1);
	out->ino = db_int(stmt, 2);
	out->type = db_int(stmt, 3);
	if (!name || meta_name_check(name, size) || out->ino <= ROOT_INO ||
	    out->cookie < FIRST_COOKIE || out->cookie >= META_ID_LIMIT)
		return -EIO;
	memcpy(out->name, name, size);
	out->name[size] = '\0';
	return 0;
}

int meta_dirent_get(struct meta_db *db, uint64_t parent, const char *name,
		    struct meta_dirent *out)
{
	sqlite3_stmt *stmt = DB_QUERY(
		db, "SELECT * FROM dirent WHERE parent = ?1 AND name = ?2",
		parent);

	with_name(stmt, 2, name);
	return db_finish(db, stmt,
			 db_row(stmt) ? db_dirent_read(stmt, out) : -ENOENT);
}

int meta_dirent_list(struct meta_db *db, uint64_t parent, uint64_t cookie,
		     struct meta_dirent *out, int capacity)
{
	sqlite3_stmt *stmt = DB_QUERY(db,
				      "SELECT * FROM dirent WHERE parent = ?1"
				      " AND cookie > ?2 ORDER BY cookie",
				      parent, cookie);
	int count = 0;

	for (; count < capacity && db_row(stmt); count++) {
		if (db_dirent_read(stmt, &out[count]) ||
		    out[count].cookie <= cookie)
			return db_finish(db, stmt, -EIO);
		cookie = out[count].cookie;
	}
	return db_finish(db, stmt, count);
}

int meta_dirent_put(struct meta_db *db, const struct meta_dirent *dirent)
{
	sqlite3_stmt *stmt = DB_QUERY(
		db, "REPLACE INTO dirent VALUES (?, ?, ?, ?, ?)",
		dirent->parent, dirent->cookie, dirent->ino, dirent->type);

	return db_run(db, with_name(stmt, 5, dirent->name));
}

int meta_dirent_delete(struct meta_db *db, uint64_t parent, const char *name)
{
	sqlite3_stmt *stmt = DB_QUERY(
		db, "DELETE FROM dirent WHERE parent = ?1 AND name = ?2",
		parent);

	return db_run(db, with_name(stmt, 2, name));
}
