/* The inode table. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "meta/db.h"

int blob_copy(struct blob *to, const void *bytes, size_t size)
{
	*to = (struct blob){ 0 };
	if (!size)
		return 0;
	to->bytes = bytes ? malloc(size) : NULL;
	if (!to->bytes)
		return -ENOMEM;
	memcpy(to->bytes, bytes, size);
	to->size = size;
	return 0;
}

void meta_inode_release(struct meta_inode *inode)
{
	free(inode->target.bytes);
	free(inode->xattrs.bytes);
	inode->target = inode->xattrs = (struct blob){ 0 };
}

int meta_inode_copy(struct meta_inode *to, const struct meta_inode *from)
{
	*to = *from;
	to->xattrs = (struct blob){ 0 };

	int err = blob_copy(&to->target, from->target.bytes, from->target.size);
	if (!err)
		err = blob_copy(&to->xattrs, from->xattrs.bytes,
				from->xattrs.size);
	if (err)
		meta_inode_release(to);
	return err;
}

static struct timespec column_time(sqlite3_stmt *stmt, int column)
{
	return (struct timespec){ sqlite3_column_int64(stmt, column),
				  sqlite3_column_int64(stmt, column + 1) };
}

/* Borrows the bytes until the statement moves on. */
static struct blob column_blob(sqlite3_stmt *stmt, int column)
{
	uint8_t *bytes = (uint8_t *)sqlite3_column_blob(stmt, column);

	return (struct blob){ bytes, sqlite3_column_bytes(stmt, column) };
}

static bool is_valid(const struct meta_inode *inode)
{
	const struct blob *target = &inode->target;

	if (inode->size > FILE_BYTES_MAX || inode->ino >= META_ID_LIMIT ||
	    inode->xattrs.size > XATTRS_BYTES_MAX ||
	    (uint64_t)inode->atime.tv_nsec >= SECOND_NS ||
	    (uint64_t)inode->mtime.tv_nsec >= SECOND_NS ||
	    (uint64_t)inode->ctime.tv_nsec >= SECOND_NS)
		return false;
	if (S_ISLNK(inode->mode))
		return target->bytes && target->size == inode->size &&
		       target->size <= TARGET_BYTES_MAX &&
		       !memchr(target->bytes, 0, target->size);
	return S_ISREG(inode->mode) || S_ISDIR(inode->mode) ||
	       S_ISCHR(inode->mode) || S_ISBLK(inode->mode) ||
	       S_ISFIFO(inode->mode) || S_ISSOCK(inode->mode);
}

int db_inode_read(sqlite3_stmt *stmt, struct meta_inode *out)
{
	struct meta_inode row = {
		.ino = db_int(stmt, 0),
		.mode = db_int(stmt, 1),
		.nlink = db_int(stmt, 2),
		.uid = db_int(stmt, 3),
		.gid = db_int(stmt, 4),
		.size = db_int(stmt, 5),
		.pages = db_int(stmt, 6),
		.parent = db_int(stmt, 7),
		.rdev = db_int(stmt, 8),
		.atime = column_time(stmt, 9),
		.mtime = column_time(stmt, 11),
		.ctime = column_time(stmt, 13),
		.trimming = db_int(stmt, 15),
		.target = column_blob(stmt, 16),
		.xattrs = column_blob(stmt, 17),
	};

	return is_valid(&row) ? meta_inode_copy(out, &row) : -EIO;
}

int meta_inode_get(struct meta_db *db, uint64_t ino, struct meta_inode *out)
{
	sqlite3_stmt *stmt =
		DB_QUERY(db, "SELECT * FROM inode WHERE ino = ?1", ino);

	return db_finish(db, stmt,
			 db_row(stmt) ? db_inode_read(stmt, out) : -ENOENT);
}

int meta_inode_get_range(struct meta_db *db, uint64_t ino, uint64_t end_ino,
			 struct meta_inode *out)
{
	sqlite3_stmt *stmt =
		DB_QUERY(db, "SELECT * FROM inode WHERE ino >= ?1 AND ino < ?2",
			 ino, end_ino);
	int count = 0;

	while (ino + count < end_ino && db_row(stmt) &&
	       !db_inode_read(stmt, &out[count]))
		count++;
	db_finish(db, stmt, 0);
	return count;
}

void meta_inode_count(const struct meta_inode *inode, int sign,
		      struct meta_counters *counters)
{
	uint64_t times = (uint64_t)(int64_t)sign;
	uint64_t span = howmany(inode->size, PAGE_BYTES);

	if (!inode->nlink)
		return;
	counters->of[COUNTER_INODES] += times;
	if (!S_ISREG(inode->mode))
		return;
	counters->of[COUNTER_FILES] += times;
	counters->of[COUNTER_LOGICAL_BYTES] += times * inode->size;
	counters->of[COUNTER_PAGES + CODEC_ZERO] +=
		times * (span - MIN(span, inode->pages));
}

/* Takes the stored row, if there is one, out of the counters. */
static int uncount(struct meta_db *db, uint64_t ino)
{
	sqlite3_stmt *stmt = DB_QUERY(
		db, "SELECT mode, nlink, size, pages FROM inode WHERE ino = ?1",
		ino);

	if (db_row(stmt)) {
		struct meta_inode old = { .mode = db_int(stmt, 0),
					  .nlink = db_int(stmt, 1),
					  .size = db_int(stmt, 2),
					  .pages = db_int(stmt, 3) };

		meta_inode_count(&old, -1, &db->counters);
	}
	return db_finish(db, stmt, 0);
}

int meta_inode_put(struct meta_db *db, const struct meta_inode *inode)
{
	int err = uncount(db, inode->ino);

	if (err)
		return err;
	meta_inode_count(inode, 1, &db->counters);

	sqlite3_stmt *stmt = DB_QUERY(
		db,
		"REPLACE INTO inode VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?,"
		" ?, ?, ?, ?, ?, ?)",
		inode->ino, inode->mode, inode->nlink, inode->uid, inode->gid,
		inode->size, inode->pages, inode->parent, inode->rdev,
		inode->atime.tv_sec, inode->atime.tv_nsec, inode->mtime.tv_sec,
		inode->mtime.tv_nsec, inode->ctime.tv_sec, inode->ctime.tv_nsec,
		inode->trimming);
	sqlite3_bind_blob(stmt, 17, inode->target.bytes,
			  (int)inode->target.size, SQLITE_STATIC);
	sqlite3_bind_blob(stmt, 18, inode->xattrs.bytes,
			  (int)inode->xattrs.size, SQLITE_STATIC);
	return db_run(db, stmt);
}

int meta_inode_delete(struct meta_db *db, uint64_t ino)
{
	int err = uncount(db, ino);

	if (err)
		return err;
	return db_run(db,
		      DB_QUERY(db, "DELETE FROM inode WHERE ino = ?1", ino));
}

int meta_orphan_next(struct meta_db *db, uint64_t ino, uint64_t *out)
{
	return db_one_int(
		db,
		DB_QUERY(db,
			 "SELECT ino FROM inode INDEXED BY inode_orphan"
			 " WHERE (nlink = 0 OR trimming = 1)"
			 " AND ino > ?1 ORDER BY ino",
			 ino),
		out);
}
