#include "meta/meta.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "meta/db.h"
#include "meta/policy.h"
#include "meta/wal_frames.h"

enum {
	/* Free pages are listed in a chain of trunk pages. */
	TRUNK_PAGES = DB_PAGE_BYTES / 4,
	SHRINK_TRUNK_VISITS = 8192,
};

struct meta {
	struct meta_options options;
	struct vfs *vfs;
	struct meta_db *writer;
	struct meta_counters committed;
	struct keeper keeper;
	uint64_t lost_commit;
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
	uint64_t page_bytes = 0;

	if (!err)
		err = db_one_int(db, DB_QUERY(db, "PRAGMA page_size"),
				 &page_bytes);
	if (err || page_bytes != DB_PAGE_BYTES)
		return err ? err : -EIO;

	sqlite3_stmt *stmt = DB_QUERY(db, "PRAGMA journal_mode");
	const unsigned char *mode =
		db_row(stmt) ? sqlite3_column_text(stmt, 0) : NULL;
	bool is_wal = mode && !strcmp((const char *)mode, "wal");

	return db_finish(db, stmt, is_wal ? 0 : -EIO);
}

/*
 * Frees space for a write to the database or its WAL. It gives up the draft of
 * the copy first, then the reserve, and the copy itself last.
 */
static bool make_room(void *arg)
{
	struct meta *meta = arg;
	const struct io_room *reserve = &meta->options.room;

	if (keeper_drop_draft(&meta->keeper))
		return true;
	if (!reserve->make)
		return false;
	if (reserve->make(reserve->arg))
		return true;
	if (meta->keeper.state == COPY_DISCARDED)
		return false;
	keeper_give_up(&meta->keeper);
	return meta->keeper.state == COPY_DISCARDED;
}

static int connect_writer(const struct meta_options *options, int flags,
			  struct meta **out)
{
	struct meta *meta = calloc(1, sizeof(*meta));

	if (!meta)
		return -ENOMEM;
	meta->options = *options;
	keeper_init(&meta->keeper, &meta->options);

	struct meta_options for_vfs = *options;
	for_vfs.room = (struct io_room){ make_room, meta };

	int err = vfs_open(&for_vfs, &meta->vfs);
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
	counters[COUNTER_POLICY_AGE] = POLICY_NEW_STORE_AGE_S;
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
	if (!err && !meta_copy_is_current(meta))
		err = -ENOSPC;
	meta_close(meta);
	return err;
}

/*
 * Opens the copy, and trusts it only if it lacks nothing but what is in the
 * WAL.
 */
static int open_copy(struct meta *meta)
{
	const uint64_t *counters = meta->committed.of;
	bool has_frames = vfs_wal_frames(meta->vfs);
	uint64_t needed =
		counters[has_frames ? COUNTER_COPIED : COUNTER_COMMIT];
	struct copy *copy;
	int err = copy_open(&meta->options, &copy);

	if (err == -EUCLEAN) {
		int discarded = copy_is_discarded(&meta->options);

		if (discarded > 0)
			meta->keeper.state = COPY_DISCARDED;
		return MIN(discarded, 0);
	}
	if (err)
		return err;
	keeper_adopt(&meta->keeper, copy);

	uint64_t held = copy_commit(copy);
	if (held > counters[COUNTER_COMMIT])
		return -EUCLEAN;
	if (held == counters[COUNTER_COMMIT] || (needed && held >= needed))
		return 0;
	/*
	 * The copy is behind and there is no WAL. After a crash, that can mean
	 * that a checkpoint was cut short and its WAL was then lost, which
	 * leaves the database a mix of two commits.
	 */
	if (!has_frames && counters[COUNTER_IN_USE] && counters[COUNTER_COPIED])
		return -EUCLEAN;
	meta_copy_distrust(meta);
	return 0;
}

static int read_tables(struct meta *meta, bool lenient)
{
	struct meta_db *db = meta->writer;

	/*
	 * SQLite refuses a file that is shorter than its header says, unless
	 * the schema is writable. Repair has to read such files.
	 */
	if (lenient)
		sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_WRITABLE_SCHEMA,
				  1, NULL);

	int err = configure(db);
	if (!err)
		err = db_schema_check(db);
	if (err)
		return err;
	err = meta_counters_get(db, &db->counters);
	if (err == -EIO && lenient && !vfs_failures(meta->vfs)) {
		db->counters = (struct meta_counters){ 0 };
		err = 0;
	}
	meta->committed = db->counters;
	return err;
}

static int open_tables(const struct meta_options *options, bool lenient,
		       struct meta **out)
{
	struct stat status;

	if (fstatat(options->dir_fd, DATABASE_FILE, &status,
		    AT_SYMLINK_NOFOLLOW))
		return errno == ENOENT	 ? -EUCLEAN
		       : errno == ENOMEM ? -ENOMEM
					 : -EIO;
	if (!S_ISREG(status.st_mode) || status.st_size < DB_PAGE_BYTES)
		return -EUCLEAN;

	int err = connect_writer(options,
				 options->read_only ? SQLITE_OPEN_READONLY
						    : SQLITE_OPEN_READWRITE,
				 out);
	if (err)
		return err;

	struct meta *meta = *out;
	err = read_tables(meta, lenient);
	if (err == -EIO || err == -EUCLEAN)
		return vfs_failures(meta->vfs) ? -EIO : -EUCLEAN;
	if (err)
		return err;
	return wal_find_lost_commit(options->dir_fd, vfs_wal_frames(meta->vfs),
				    meta->committed.of[COUNTER_COMMIT],
				    &meta->lost_commit);
}

static int finish_opening(struct meta *meta, int err, struct meta **out)
{
	if (err)
		meta_close(meta);
	else
		*out = meta;
	return err;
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

	/* Before anything is written, so that the WAL stays as it was found. */
	if (!err && meta->lost_commit)
		err = -EUCLEAN;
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

uint64_t meta_lost_commit(struct meta *meta)
{
	return meta->lost_commit;
}

bool meta_has_lost_commits(const struct meta_options *options)
{
	struct meta *meta = NULL;
	bool has_lost = !meta_open_remains(options, &meta) && meta->lost_commit;

	meta_close(meta);
	return has_lost;
}

uint64_t meta_read_failures(struct meta_db *db)
{
	return vfs_failures(db->vfs);
}

void meta_close(struct meta *meta)
{
	if (!meta)
		return;
	db_close(meta->writer);
	keeper_destroy(&meta->keeper);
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

int meta_reader_limit_cache(struct meta_db *reader, uint32_t bytes)
{
	char sql[64];

	snprintf(sql, sizeof(sql), "PRAGMA cache_size = %u",
		 bytes / DB_PAGE_BYTES);
	return db_exec(reader, sql);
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

	/*
	 * SQLite does not sync a transaction that changed nothing. Raising the
	 * commit counter ensures that a row changes.
	 */
	db->counters.of[COUNTER_COMMIT]++;
	db->counters.of[COUNTER_COPIED] =
		meta->keeper.copy ? copy_commit(meta->keeper.copy) : 0;
	if (!err)
		err = db_counters_save(db, &meta->committed);
	if (!err)
		err = db_run(db, DB_QUERY(db, "COMMIT"));
	if (!err) {
		meta->committed = db->counters;
		return 0;
	}

	db->counters = meta->committed;
	/*
	 * After some errors, such as SQLITE_FULL, SQLite has already rolled the
	 * transaction back. It is then in autocommit mode, and ROLLBACK would
	 * fail.
	 */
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
	struct stat status;

	return fstatat(meta->options.dir_fd, DATABASE_FILE, &status, 0)
		       ? 0
		       : status.st_size;
}

/*
 * Commits the fact that there is no current copy. Otherwise, after a crash,
 * open_copy() would take the stale copy as a sign of lost commits.
 */
static int disown_stale_copy(struct meta *meta)
{
	if (meta->keeper.state != COPY_STALE ||
	    !meta->committed.of[COUNTER_COPIED])
		return 0;

	int err = meta_commit(meta, meta_begin(meta));
	return io_is_full(err) ? keeper_discard(&meta->keeper) : err;
}

int meta_checkpoint(struct meta *meta, enum meta_checkpoint how)
{
	keeper_check_name(&meta->keeper);

	int err = disown_stale_copy(meta);
	if (err)
		return err;

	uint64_t commit = meta->committed.of[COUNTER_COMMIT];
	int mode = how == CHECKPOINT_BUSY ? SQLITE_CHECKPOINT_RESTART
					  : SQLITE_CHECKPOINT_TRUNCATE;

	vfs_feed_copy(meta->vfs, &meta->keeper, commit);
	int code = sqlite3_wal_checkpoint_v2(meta->writer->sqlite, "main", mode,
					     NULL, NULL);
	vfs_feed_copy(meta->vfs, NULL, 0);
	return code == SQLITE_OK ? keeper_tend(&meta->keeper, commit, how)
				 : db_errno(meta->writer, code);
}

enum copy_state meta_copy_state(struct meta *meta)
{
	return meta->keeper.state;
}

bool meta_copy_is_current(struct meta *meta)
{
	return meta->keeper.state == COPY_CURRENT;
}

bool meta_copy_is_being_remade(struct meta *meta)
{
	return meta->keeper.is_drafting;
}

void meta_copy_distrust(struct meta *meta)
{
	keeper_distrust(&meta->keeper);
}

int meta_copy_give_up(struct meta *meta)
{
	return keeper_give_up(&meta->keeper);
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
	uint64_t free_bytes = 0;
	char sql[64];
	int err = meta_free_bytes(meta, &free_bytes);

	if (err)
		return err;

	/*
	 * SQLite may walk the whole chain of trunk pages for each page that it
	 * drops, so a long free list allows fewer pages in one step.
	 */
	uint64_t trunks = free_bytes / DB_PAGE_BYTES / TRUNK_PAGES + 1;
	uint64_t pages = MIN(howmany(bytes, DB_PAGE_BYTES),
			     howmany(SHRINK_TRUNK_VISITS, trunks));

	snprintf(sql, sizeof(sql), "PRAGMA incremental_vacuum(%d)", (int)pages);
	return db_exec(meta->writer, sql);
}
