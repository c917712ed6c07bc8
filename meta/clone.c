#include "meta/clone.h"

#include "meta/db.h"

enum { STEP_PAGES = 1024 };

/*
 * Copies the database page by page. The VFS gives each page the checksum for
 * the new store's UUID.
 */
static int copy_pages(struct meta_db *from, struct meta_db *to,
		      meta_clone_watch *watch, void *arg)
{
	sqlite3_backup *backup =
		sqlite3_backup_init(to->sqlite, "main", from->sqlite, "main");
	int code = SQLITE_OK, err = 0;

	if (!backup)
		return db_errno(to, sqlite3_errcode(to->sqlite));
	while (!err &&
	       (code = sqlite3_backup_step(backup, STEP_PAGES)) == SQLITE_OK) {
		uint64_t pages = sqlite3_backup_pagecount(backup);
		uint64_t left = sqlite3_backup_remaining(backup);

		err = watch(arg, (pages - left) * DB_PAGE_BYTES,
			    pages * DB_PAGE_BYTES);
	}
	sqlite3_backup_finish(backup);
	return err || code == SQLITE_DONE ? err : db_errno(to, code);
}

int meta_clone_begin(struct meta_db *frozen, const struct meta_options *to,
		     meta_clone_watch *watch, void *arg)
{
	struct meta_db *db = NULL;
	struct vfs *vfs = NULL;
	int err = vfs_open(to, &vfs);

	if (!err)
		err = db_open(vfs, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
			      &db);
	/*
	 * No journal is needed while copying. The first page that is copied
	 * sets the journal mode back to the original's, which is WAL.
	 */
	if (!err)
		err = db_exec(db, "PRAGMA journal_mode = OFF;"
				  "PRAGMA synchronous = OFF");
	if (!err)
		err = copy_pages(frozen, db, watch, arg);
	db_close(db);
	vfs_close(vfs);
	return err;
}

static int put_to_rest(struct meta *meta)
{
	uint64_t *counters = meta_counters(meta)->of;
	struct meta_pack dead = { 0 };
	int err = meta_begin(meta);

	if (err)
		return err;
	counters[COUNTER_IN_USE] = 0;
	counters[COUNTER_OPEN_PACK] = counters[COUNTER_NEXT_PACK];
	while (!err && (err = meta_pack_list_dead(meta_writer(meta), dead.id,
						  &dead, 1)) > 0)
		err = meta_pack_delete(meta_writer(meta), dead.id);
	return meta_commit(meta, err);
}

int meta_clone_finish(const struct meta_options *to, uint64_t *commit_out)
{
	struct meta *meta = NULL;
	int err = meta_open(to, &meta);

	if (err)
		return err;
	err = put_to_rest(meta);
	if (!err)
		err = meta_checkpoint(meta, CHECKPOINT_TIDY);
	if (!err && !meta_copy_is_current(meta))
		err = -ENOSPC;
	*commit_out = meta_counters(meta)->of[COUNTER_COMMIT];
	meta_close(meta);
	return err;
}
