/*
 * Reads and writes the database and its WAL for SQLite. Each page is
 * checksummed as it is written, and checked as it is read.
 */
#include "meta/vfs_file.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "meta/wal_frames.h"

/* SQLite writes each frame in two calls. A buffer turns those into few. */
enum { WAL_BUFFER_BYTES = 64 * FRAME_BYTES };

static int damaged(struct vfs_file *file, int64_t offset)
{
	file->vfs->last_damage = 1 + 2 * (uint64_t)offset + file->is_wal;
	if (!atomic_exchange(&file->vfs->damage_logged, true))
		log_line(LOG_ERR, "%s is damaged at byte %lld",
			 file->is_wal ? WAL_FILE : DATABASE_FILE,
			 (long long)offset);
	return SQLITE_IOERR_DATA;
}

/* Draws on the reserve while the disk is full. */
static int write_bytes(struct vfs_file *file, const void *bytes, size_t size,
		       uint64_t offset)
{
	const struct meta_options *options = &file->vfs->options;
	int err;

	do
		err = quota_write(options->quota, file->fd, bytes, size,
				  offset);
	while (io_room_made(&options->room, err));
	return err;
}

static int flush(struct vfs_file *file)
{
	size_t size = file->buffered;

	if (!size)
		return SQLITE_OK;
	file->buffered = 0;
	return vfs_sqlite_code(
		file->vfs,
		write_bytes(file, file->buffer, size, file->buffer_offset),
		SQLITE_IOERR_WRITE);
}

static size_t frame_at(int64_t offset)
{
	return (offset - WAL_HEADER_BYTES) / FRAME_BYTES;
}

static size_t place_in_frame(uint64_t offset)
{
	return offset < WAL_HEADER_BYTES
		       ? 0
		       : (offset - WAL_HEADER_BYTES) % FRAME_BYTES;
}

/* SQLite asks only for what should be there, so a short file is damaged. */
static int read_bytes(struct vfs_file *file, void *bytes, size_t size,
		      int64_t offset)
{
	int err = io_read(file->fd, bytes, size, offset);

	return err == -ENODATA
		       ? damaged(file, offset)
		       : vfs_sqlite_code(file->vfs, err, SQLITE_IOERR_READ);
}

/*
 * Only SQLite's recovery reads whole frames, and it checks them itself. Each
 * page's checksum is remembered here, so that later reads can be checked too.
 */
static int read_frame(struct vfs_file *file, uint8_t *bytes, int64_t offset)
{
	int code = read_bytes(file, bytes, FRAME_BYTES, offset);

	if (code == SQLITE_OK)
		code = vfs_sqlite_code(file->vfs,
				       wal_mend_repeat(file->fd, offset, bytes),
				       SQLITE_IOERR_READ);
	if (code != SQLITE_OK)
		return code;
	return wal_index_set_crc(
		&file->vfs->index, frame_at(offset),
		crc32c(0, bytes + FRAME_HEADER_BYTES, DB_PAGE_BYTES));
}

static bool is_as_written(const struct vfs_file *file, const uint8_t *page,
			  int64_t offset)
{
	if (file->is_wal)
		return wal_index_crc_matches(&file->vfs->index,
					     frame_at(offset),
					     crc32c(0, page, DB_PAGE_BYTES));
	return db_page_is_sound(file->vfs->options.identity.uuid,
				offset / DB_PAGE_BYTES + 1, page);
}

static int read_page(struct vfs_file *file, uint8_t *page, int64_t offset)
{
	int code = read_bytes(file, page, DB_PAGE_BYTES, offset);

	if (code != SQLITE_OK || is_as_written(file, page, offset))
		return code;
	if (!file->is_wal || !frame_at(offset))
		return damaged(file, offset);

	/*
	 * SQLite writes each commit frame twice. If this is the second, which a
	 * power cut may tear, the frame before it holds the same page.
	 */
	code = read_bytes(file, page, DB_PAGE_BYTES, offset - FRAME_BYTES);
	if (code != SQLITE_OK || is_as_written(file, page, offset))
		return code;
	return damaged(file, offset);
}

/*
 * SQLite 3.45.0 to 3.47.0 read only the used part of an overflow page. The
 * checksum covers all of it, so the whole page is read and the part copied out.
 */
static int read_in_page(struct vfs_file *file, void *bytes, size_t size,
			int64_t offset, size_t skipped)
{
	uint8_t page[DB_PAGE_BYTES];

	if (skipped + size > DB_PAGE_BYTES)
		return damaged(file, offset);
	if (size == DB_PAGE_BYTES)
		return read_page(file, bytes, offset);

	int code = read_page(file, page, offset - (int64_t)skipped);
	if (code == SQLITE_OK)
		memcpy(bytes, page + skipped, size);
	return code;
}

/*
 * SQLite peeks at the header before recovery, when a power cut may have left
 * anything in page 1. It is then shown zeros, and reads the page from the WAL.
 */
static int peek(struct vfs_file *file, void *bytes, size_t size, int64_t offset)
{
	uint8_t page[DB_PAGE_BYTES];
	int err = io_read(file->fd, page, sizeof(page), 0);

	if (err && err != -ENODATA)
		return vfs_sqlite_code(file->vfs, err, SQLITE_IOERR_READ);
	if (err || !is_as_written(file, page, 0))
		memset(page, 0, sizeof(page));
	memcpy(bytes, page + offset, size);
	return err ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
}

static int read_wal(struct vfs_file *file, void *bytes, size_t size,
		    int64_t offset)
{
	size_t place = place_in_frame(offset);
	int code = flush(file);

	if (code != SQLITE_OK)
		return code;
	if (place >= FRAME_HEADER_BYTES)
		return read_in_page(file, bytes, size, offset,
				    place - FRAME_HEADER_BYTES);
	if (!place && size == FRAME_BYTES)
		return read_frame(file, bytes, offset);
	return read_bytes(file, bytes, size, offset);
}

static int file_read(sqlite3_file *base, void *bytes, int size,
		     sqlite3_int64 offset)
{
	struct vfs_file *file = (struct vfs_file *)base;

	if (file->is_wal)
		return read_wal(file, bytes, size, offset);
	if (size < DB_PAGE_BYTES && offset + size <= DB_PAGE_BYTES)
		return peek(file, bytes, size, offset);
	return read_in_page(file, bytes, size, offset, offset % DB_PAGE_BYTES);
}

/*
 * Computes the checksum of a frame's page as it is written. The page may come
 * in two parts, because SQLite syncs at a sector boundary, which can lie inside
 * the repeat of a commit frame.
 */
static int note_page_bytes(struct vfs_file *file, const void *bytes,
			   size_t size, uint64_t offset)
{
	size_t place = place_in_frame(offset);

	if (place < FRAME_HEADER_BYTES)
		return SQLITE_OK;
	file->page_crc = crc32c(place > FRAME_HEADER_BYTES ? file->page_crc : 0,
				bytes, size);
	if (place + size < FRAME_BYTES)
		return SQLITE_OK;
	return wal_index_set_crc(&file->vfs->index, frame_at(offset),
				 file->page_crc);
}

static int write_wal(struct vfs_file *file, const void *bytes, size_t size,
		     uint64_t offset)
{
	int code = SQLITE_OK;

	if (!file->buffer)
		file->buffer = malloc(WAL_BUFFER_BYTES);
	if (!file->buffer)
		return SQLITE_NOMEM;
	if (offset != file->buffer_offset + file->buffered ||
	    file->buffered + size > WAL_BUFFER_BYTES)
		code = flush(file);
	if (code == SQLITE_OK)
		code = note_page_bytes(file, bytes, size, offset);
	if (code != SQLITE_OK)
		return code;

	if (!file->buffered)
		file->buffer_offset = offset;
	memcpy(file->buffer + file->buffered, bytes, size);
	file->buffered += size;
	if (!file->is_synced_midway || place_in_frame(offset + size))
		return SQLITE_OK;

	/*
	 * This completes a repeated commit frame that the last sync split. No
	 * sync will follow to flush it, and other connections may read it.
	 */
	file->is_synced_midway = false;
	return flush(file);
}

static int write_page(struct vfs_file *file, const void *bytes, uint64_t offset)
{
	struct vfs *vfs = file->vfs;
	uint32_t number = offset / DB_PAGE_BYTES + 1;
	uint8_t page[DB_PAGE_BYTES];

	memcpy(page, bytes, sizeof(page));
	db_page_stamp(vfs->options.identity.uuid, number, page);

	int err = write_bytes(file, page, sizeof(page), offset);
	if (!err && vfs->keeper)
		err = keeper_add_page(vfs->keeper, number, page);
	return vfs_sqlite_code(vfs, err, SQLITE_IOERR_WRITE);
}

static int file_write(sqlite3_file *base, const void *bytes, int size,
		      sqlite3_int64 offset)
{
	struct vfs_file *file = (struct vfs_file *)base;

	if (file->is_wal && size <= DB_PAGE_BYTES)
		return write_wal(file, bytes, size, offset);
	if (!file->is_wal && size == DB_PAGE_BYTES)
		return write_page(file, bytes, offset);
	return SQLITE_IOERR_WRITE;
}

static int file_truncate(sqlite3_file *base, sqlite3_int64 size)
{
	struct vfs_file *file = (struct vfs_file *)base;
	int code = flush(file);

	if (code != SQLITE_OK)
		return code;
	return vfs_sqlite_code(file->vfs, io_truncate(file->fd, size),
			       SQLITE_IOERR_TRUNCATE);
}

static int file_sync(sqlite3_file *base, int flags)
{
	struct vfs_file *file = (struct vfs_file *)base;
	struct vfs *vfs = file->vfs;
	uint64_t size = 0;

	(void)flags;
	file->is_synced_midway =
		file->buffered &&
		place_in_frame(file->buffer_offset + file->buffered);

	int code = flush(file);
	if (code != SQLITE_OK)
		return code;

	/* M3: a checkpoint syncs the database last, and fails if this does. */
	int err = io_sync(file->fd);
	if (!err && !file->is_wal && vfs->keeper) {
		err = io_size(file->fd, &size);
		if (!err)
			err = keeper_seal(vfs->keeper, vfs->copy_commit,
					  size / DB_PAGE_BYTES);
	}
	return vfs_sqlite_code(vfs, err, SQLITE_IOERR_FSYNC);
}

static int file_size(sqlite3_file *base, sqlite3_int64 *out)
{
	struct vfs_file *file = (struct vfs_file *)base;
	uint64_t size = 0;
	int code = flush(file);

	if (code == SQLITE_OK && file->fd >= 0)
		code = vfs_sqlite_code(file->vfs, io_size(file->fd, &size),
				       SQLITE_IOERR_FSTAT);
	*out = (sqlite3_int64)size;
	return code;
}

static int file_close(sqlite3_file *base)
{
	struct vfs_file *file = (struct vfs_file *)base;

	/* What is still buffered was never synced, so never committed. */
	free(file->buffer);
	return SQLITE_OK;
}

static int file_lock(sqlite3_file *base, int level)
{
	(void)base;
	(void)level;
	return SQLITE_OK;
}

static int file_is_reserved(sqlite3_file *base, int *out)
{
	(void)base;
	*out = 0;
	return SQLITE_OK;
}

static int file_control(sqlite3_file *base, int op, void *arg)
{
	(void)base;
	(void)op;
	(void)arg;
	return SQLITE_NOTFOUND;
}

static int file_sector_size(sqlite3_file *base)
{
	(void)base;
	return DB_PAGE_BYTES;
}

/*
 * Without SQLITE_IOCAP_POWERSAFE_OVERWRITE, SQLite repeats each commit frame
 * past the end of its sector, so that a torn write cannot reach back to it.
 */
static int file_traits(sqlite3_file *base)
{
	(void)base;
	return 0;
}

static int shm_map(sqlite3_file *base, int region, int size, int extend,
		   void volatile **out)
{
	return wal_index_map(&((struct vfs_file *)base)->vfs->index, region,
			     size, extend, out);
}

static int shm_lock(sqlite3_file *base, int first, int count, int flags)
{
	struct vfs_file *file = (struct vfs_file *)base;

	return wal_index_lock(&file->vfs->index, &file->locks, first, count,
			      flags);
}

/* Taking and dropping the index's mutex orders memory between threads. */
static void shm_barrier(sqlite3_file *base)
{
	shm_lock(base, 0, 0, SQLITE_SHM_UNLOCK);
}

static int shm_unmap(sqlite3_file *base, int and_delete)
{
	(void)and_delete;
	return shm_lock(base, 0, SQLITE_SHM_NLOCK, SQLITE_SHM_UNLOCK);
}

const sqlite3_io_methods vfs_file_methods = {
	.iVersion = 2,
	.xClose = file_close,
	.xRead = file_read,
	.xWrite = file_write,
	.xTruncate = file_truncate,
	.xSync = file_sync,
	.xFileSize = file_size,
	.xLock = file_lock,
	.xUnlock = file_lock,
	.xCheckReservedLock = file_is_reserved,
	.xFileControl = file_control,
	.xSectorSize = file_sector_size,
	.xDeviceCharacteristics = file_traits,
	.xShmMap = shm_map,
	.xShmLock = shm_lock,
	.xShmBarrier = shm_barrier,
	.xShmUnmap = shm_unmap,
};
