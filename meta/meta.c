#include "meta/meta.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "meta/db.h"

/* How much larger than a new one the copy may grow before it is remade. */
enum { LOOSE_PERCENT_BUSY = 200, LOOSE_PERCENT_TIDY = 25 };

struct meta {
	struct meta_options options;
	struct vfs *vfs;
	struct meta_db *writer;
	struct meta_counters committed;
	struct copy *copy; /* NULL while there is no current one */
};

/* Distributions change SQLite's defaults, so none is relied on. */
static int configure(struct meta_db *db)
{
	int err = db_exec(db, "PRAGMA synchronous = FULL;"
			      "PRAGMA wal_autocheckpoint = 0;"
			      "PRAGMA journal_size_limit = 8388608;"
			      "PRAGMA secure_delete = OFF;"
			      "PRAGMA cell_size_check = ON;"
			      "PRAGMA mmap_size = 0;"
			      "PRAGMA cache_size = -16384");
	if (err)
		return err;

	sqlite3_stmt *stmt = DB_QUERY(db, "PRAGMA journal_mode");
	const unsigned char *mode =
		db_row(stmt) ? sqlite3_column_text(stmt, 0) : NULL;
	bool is_wal = mode && !strcmp((const char *)mode, "wal");

	return db_finish(db, stmt, is_wal ? 0 : -EIO);
}

static int connect_writer(const struct meta_options *options, int flags,
			  struct meta **out)
{
	struct meta *meta = calloc(1, sizeof(*meta));

	if (!meta)
		return -ENOMEM;
	meta->options = *options;

	int err = vfs_open(options, &meta->vfs);
	if (!err)
		err = db_open(meta->vfs, flags, &meta->writer);
	if (err)
		meta_close(meta);
	else
		*out = meta;
	return err;
}

static int put_first_rows(struct meta *meta, const struct meta_inode *root)
{
	uint64_t *counters = meta_counters(meta)->of;
	int err = meta_begin(meta);

	if (err)
		return err;
	counters[COUNTER_NEXT_INO] = ROOT_INO + 1;
	counters[COUNTER_NEXT_COOKIE] = FIRST_COOKIE;
	counters[COUNTER_NEXT_RUN] = RUN_LOST + 1;
	counters[COUNTER_NEXT_PACK] = counters[COUNTER_OPEN_PACK] = 1;
	return meta_commit(meta, meta_inode_put(meta->writer, root));
}

int meta_create(const struct meta_options *options,
		const struct meta_inode *root)
{
	struct meta *meta;
	int err = connect_writer(
		options, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, &meta);

	if (err)
		return err;
	err = db_schema_create(meta->writer);
	if (!err)
		err = configure(meta->writer);
	if (!err)
		err = put_first_rows(meta, root);
	if (!err)
		err = meta_checkpoint(meta, CHECKPOINT_TIDY);
	if (!err && !meta->copy)
		err = -ENOSPC;
	meta_close(meta);
	return err;
}

/* Keeps the copy only if the WAL's frames are all that it lacks. */
static int open_copy(struct meta *meta)
{
	const uint64_t *counters = meta->committed.of;
	bool has_frames = vfs_wal_frames(meta->vfs);
	uint64_t needed =
		counters[has_frames ? COUNTER_COPIED : COUNTER_COMMIT];
	int err = copy_open(&meta->options, &meta->copy);

	if (err)
		return err == -EUCLEAN ? 0 : err;

	uint64_t held = copy_commit(meta->copy);
	if (held > counters[COUNTER_COMMIT])
		return -EUCLEAN;
	if (held == counters[COUNTER_COMMIT] || (needed && held >= needed))
		return 0;
	/*
	 * After a crash this is also how a checkpoint looks that was cut short
	 * and then lost its WAL, leaving the database a mix of two moments.
	 */
	if (!has_frames && counters[COUNTER_IN_USE] && counters[COUNTER_COPIED])
		return -EUCLEAN;
	meta_copy_distrust(meta);
	return 0;
}

static uint64_t file_bytes(int dir_fd, const char *name)
{
	struct stat status;

	return fstatat(dir_fd, name, &status, 0) ? 0 : status.st_size;
}

static int open_tables(const struct meta_options *options, bool lenient,
		       struct meta **out)
{
	if (file_bytes(options->dir_fd, DATABASE_FILE) < DB_PAGE_BYTES)
		return -EUCLEAN;

	int err = connect_writer(options,
				 options->read_only ? SQLITE_OPEN_READONLY
						    : SQLITE_OPEN_READWRITE,
				 out);
	if (err)
		return err;

	struct meta_db *db = (*out)->writer;
	/* That is what makes SQLite accept a file shorter than it should be. */
	if (lenient)
		sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_WRITABLE_SCHEMA,
				  1, NULL);
	err = configure(db);
	if (!err)
		err = db_schema_check(db);
	if (err)
		return err;
	err = meta_counters_get(db, &db->counters);
	if (err == -EIO && lenient) {
		db->counters = (struct meta_counters){ 0 };
		err = 0;
	}
	(*out)->committed = db->counters;
	return err;
}

static int finish_opening(struct meta *meta, int err, struct meta **out)
{
	if (err)
		meta_close(meta);
	else
		*out = meta;
	return err == -EIO ? -EUCLEAN : err;
}

/* M2: a writer that was killed may have left its last commit in memory. */
static int sync_inherited(struct meta *meta)
{
	int dir_fd = meta->options.dir_fd;

	if (!vfs_wal_frames(meta->vfs))
		return 0;

	int fd = io_open(dir_fd, WAL_FILE, O_RDWR);
	if (fd < 0)
		return fd;

	int err = io_sync(fd);
	close(fd);
	return err ? err : io_sync(dir_fd);
}

int meta_open(const struct meta_options *options, struct meta **out)
{
	struct meta *meta = NULL;
	int err = open_tables(options, false, &meta);

	if (!err)
		err = open_copy(meta);
	if (!err && !options->read_only)
		err = io_remove(options->dir_fd, COPY_DRAFT_FILE);
	if (!err && !options->read_only)
		err = sync_inherited(meta);
	return finish_opening(meta, err, out);
}

int meta_open_remains(const struct meta_options *options, struct meta **out)
{
	struct meta_options reading = *options;
	struct meta *meta = NULL;

	reading.read_only = true;

	int err = open_tables(&reading, true, &meta);
	return finish_opening(meta, err, out);
}

void meta_close(struct meta *meta)
{
	if (!meta)
		return;
	db_close(meta->writer);
	copy_close(meta->copy);
	vfs_close(meta->vfs);
	free(meta);
}

struct meta_db *meta_writer(struct meta *meta)
{
	return meta->writer;
}

int meta_reader_open(struct meta *meta, struct meta_db **out)
{
	struct meta_db *db;
	int err = db_open(meta->vfs, SQLITE_OPEN_READONLY, &db);

	if (err)
		return err;
	err = configure(db);
	if (err)
		db_close(db);
	else
		*out = db;
	return err;
}

void meta_reader_close(struct meta_db *reader)
{
	db_close(reader);
}

int meta_reader_freeze(struct meta_db *reader)
{
	return db_exec(reader, "BEGIN; SELECT 1 FROM counter LIMIT 1");
}

int meta_begin(struct meta *meta)
{
	return db_run(meta->writer, DB_QUERY(meta->writer, "BEGIN IMMEDIATE"));
}

struct meta_counters *meta_counters(struct meta *meta)
{
	return &meta->writer->counters;
}

int meta_commit(struct meta *meta, int err)
{
	struct meta_db *db = meta->writer;

	/* A row always changes, so SQLite always syncs. */
	db->counters.of[COUNTER_COMMIT]++;
	db->counters.of[COUNTER_COPIED] =
		meta->copy ? copy_commit(meta->copy) : 0;
	if (!err)
		err = db_counters_save(db, &meta->committed);
	if (!err)
		err = db_run(db, DB_QUERY(db, "COMMIT"));
	if (!err) {
		meta->committed = db->counters;
		return 0;
	}

	db->counters = meta->committed;
	/* Some failures have already rolled it back. */
	if (!sqlite3_get_autocommit(db->sqlite) && db_exec(db, "ROLLBACK"))
		return -EIO;
	return err;
}

uint64_t meta_wal_bytes(struct meta *meta)
{
	return (uint64_t)vfs_wal_frames(meta->vfs) * DB_PAGE_BYTES;
}

uint64_t meta_database_bytes(struct meta *meta)
{
	return file_bytes(meta->options.dir_fd, DATABASE_FILE);
}

static int remake_copy(struct meta *meta)
{
	struct copy *copy;
	int err = copy_create(&meta->options,
			      meta->committed.of[COUNTER_COMMIT], &copy);

	if (io_is_full(err))
		return meta->copy ? 0 : copy_discard(&meta->options);
	if (err)
		return err;
	copy_close(meta->copy);
	meta->copy = copy;
	return 0;
}

int meta_checkpoint(struct meta *meta, enum meta_checkpoint how)
{
	bool tidy = how == CHECKPOINT_TIDY;

	/* Say that there is no copy, or a later crash looks like loss. */
	if (!meta->copy && meta->committed.of[COUNTER_COPIED]) {
		int err = meta_commit(meta, meta_begin(meta));

		if (err)
			return err;
	}

	vfs_feed_copy(meta->vfs, meta->copy,
		      meta->committed.of[COUNTER_COMMIT]);
	int code = sqlite3_wal_checkpoint_v2(meta->writer->sqlite, "main",
					     tidy ? SQLITE_CHECKPOINT_TRUNCATE
						  : SQLITE_CHECKPOINT_RESTART,
					     NULL, NULL);
	vfs_feed_copy(meta->vfs, NULL, 0);
	if (code != SQLITE_OK)
		return db_errno(meta->writer, code);

	if (meta->copy && !copy_is_loose(meta->copy, tidy ? LOOSE_PERCENT_TIDY
							  : LOOSE_PERCENT_BUSY))
		return 0;
	return remake_copy(meta);
}

bool meta_copy_is_current(struct meta *meta)
{
	return meta->copy;
}

void meta_copy_distrust(struct meta *meta)
{
	copy_close(meta->copy);
	meta->copy = NULL;
}

int meta_free_bytes(struct meta *meta, uint64_t *out)
{
	struct meta_db *db = meta->writer;
	int err = db_one_int(db, DB_QUERY(db, "PRAGMA freelist_count"), out);

	if (!err)
		*out *= DB_PAGE_BYTES;
	return err;
}

int meta_shrink(struct meta *meta, uint64_t bytes)
{
	char sql[64];

	snprintf(sql, sizeof(sql), "PRAGMA incremental_vacuum(%d)",
		 (int)howmany(bytes, DB_PAGE_BYTES));
	return db_exec(meta->writer, sql);
}
