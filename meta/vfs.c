#include "meta/vfs.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "meta/wal_frames.h"
#include "meta/wal_index.h"

/* SQLite writes a frame in two calls; this gathers them into few. */
enum { WAL_BUFFER_BYTES = 64 * FRAME_BYTES };

struct vfs {
	sqlite3_vfs base;
	sqlite3_vfs *system; /* for temporary files */
	char name[32];
	struct meta_options options;
	struct wal_index index;
	struct keeper *keeper;
	uint64_t copy_commit;
	atomic_int full_errno, open_errno;
	_Atomic uint64_t failures;
	_Atomic uint64_t last_damage;
	atomic_bool damage_logged;
};

struct file {
	sqlite3_file base;
	struct vfs *vfs;
	int fd; /* -1 for a WAL that a read-only store lacks */
	bool is_wal;
	struct wal_locks locks;
	uint8_t *buffer; /* WAL bytes not yet written, from buffer_offset */
	size_t buffered;
	uint64_t buffer_offset;
	uint32_t page_crc; /* of as much of a frame's page as is written */
	bool is_synced_midway;
};

static int code_for(struct vfs *vfs, int err, int otherwise)
{
	if (!err)
		return SQLITE_OK;
	vfs->failures++;
	if (io_is_full(err)) {
		vfs->full_errno = err;
		return SQLITE_FULL;
	}
	if (err == -EMFILE || err == -ENFILE || err == -EACCES) {
		vfs->open_errno = err;
		return SQLITE_PERM;
	}
	return err == -ENOMEM ? SQLITE_NOMEM : otherwise;
}

static int damaged(struct file *file, int64_t offset)
{
	file->vfs->last_damage = 1 + 2 * (uint64_t)offset + file->is_wal;
	if (!atomic_exchange(&file->vfs->damage_logged, true))
		log_line(LOG_ERR, "%s is damaged at byte %lld",
			 file->is_wal ? WAL_FILE : DATABASE_FILE,
			 (long long)offset);
	return SQLITE_IOERR_DATA;
}

static int flush(struct file *file)
{
	size_t size = file->buffered;

	if (!size)
		return SQLITE_OK;
	file->buffered = 0;
	return code_for(file->vfs,
			io_write_with_room(file->fd, file->buffer, size,
					   file->buffer_offset,
					   &file->vfs->options.room),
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
static int read_bytes(struct file *file, void *bytes, size_t size,
		      int64_t offset)
{
	int err = io_read(file->fd, bytes, size, offset);

	return err == -ENODATA ? damaged(file, offset)
			       : code_for(file->vfs, err, SQLITE_IOERR_READ);
}

/* Recovery reads whole frames, and checks them. */
static int read_frame(struct file *file, uint8_t *bytes, int64_t offset)
{
	int code = read_bytes(file, bytes, FRAME_BYTES, offset);

	if (code == SQLITE_OK)
		code = code_for(file->vfs,
				wal_mend_repeat(file->fd, offset, bytes),
				SQLITE_IOERR_READ);
	if (code != SQLITE_OK)
		return code;
	return wal_index_set_crc(
		&file->vfs->index, frame_at(offset),
		crc32c(0, bytes + FRAME_HEADER_BYTES, DB_PAGE_BYTES));
}

static bool is_as_written(const struct file *file, const uint8_t *page,
			  int64_t offset)
{
	if (file->is_wal)
		return wal_index_crc_matches(&file->vfs->index,
					     frame_at(offset),
					     crc32c(0, page, DB_PAGE_BYTES));
	return db_page_is_sound(file->vfs->options.identity.uuid,
				offset / DB_PAGE_BYTES + 1, page);
}

static int read_page(struct file *file, uint8_t *page, int64_t offset)
{
	int code = read_bytes(file, page, DB_PAGE_BYTES, offset);

	if (code != SQLITE_OK || is_as_written(file, page, offset))
		return code;
	if (!file->is_wal || !frame_at(offset))
		return damaged(file, offset);

	/* If this frame is a repeat, the one before it has the same page. */
	code = read_bytes(file, page, DB_PAGE_BYTES, offset - FRAME_BYTES);
	if (code != SQLITE_OK || is_as_written(file, page, offset))
		return code;
	return damaged(file, offset);
}

/* Versions 3.45.0 to 3.47.0 ask for only the used part of an overflow page. */
static int read_in_page(struct file *file, void *bytes, size_t size,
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
static int peek(struct file *file, void *bytes, size_t size, int64_t offset)
{
	uint8_t page[DB_PAGE_BYTES];
	int err = io_read(file->fd, page, sizeof(page), 0);

	if (err && err != -ENODATA)
		return code_for(file->vfs, err, SQLITE_IOERR_READ);
	if (err || !is_as_written(file, page, 0))
		memset(page, 0, sizeof(page));
	memcpy(bytes, page + offset, size);
	return err ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
}

static int read_wal(struct file *file, void *bytes, size_t size, int64_t offset)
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
	struct file *file = (struct file *)base;

	if (file->is_wal)
		return read_wal(file, bytes, size, offset);
	if (size < DB_PAGE_BYTES && offset + size <= DB_PAGE_BYTES)
		return peek(file, bytes, size, offset);
	return read_in_page(file, bytes, size, offset, offset % DB_PAGE_BYTES);
}

/* A sync may come between two parts of a frame's page. */
static int note_page_bytes(struct file *file, const void *bytes, size_t size,
			   uint64_t offset)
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

static int write_wal(struct file *file, const void *bytes, size_t size,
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
	 * No sync follows the end of a repeat, yet other connections read it.
	 */
	file->is_synced_midway = false;
	return flush(file);
}

static int write_page(struct file *file, const void *bytes, uint64_t offset)
{
	struct vfs *vfs = file->vfs;
	uint32_t number = offset / DB_PAGE_BYTES + 1;
	uint8_t page[DB_PAGE_BYTES];

	memcpy(page, bytes, sizeof(page));
	db_page_stamp(vfs->options.identity.uuid, number, page);

	int err = io_write_with_room(file->fd, page, sizeof(page), offset,
				     &vfs->options.room);
	if (!err && vfs->keeper)
		err = keeper_add_page(vfs->keeper, number, page);
	return code_for(vfs, err, SQLITE_IOERR_WRITE);
}

static int file_write(sqlite3_file *base, const void *bytes, int size,
		      sqlite3_int64 offset)
{
	struct file *file = (struct file *)base;

	if (file->is_wal && size <= DB_PAGE_BYTES)
		return write_wal(file, bytes, size, offset);
	if (!file->is_wal && size == DB_PAGE_BYTES)
		return write_page(file, bytes, offset);
	return SQLITE_IOERR_WRITE;
}

static int file_truncate(sqlite3_file *base, sqlite3_int64 size)
{
	struct file *file = (struct file *)base;
	int code = flush(file);

	if (code != SQLITE_OK)
		return code;
	return code_for(file->vfs, io_truncate(file->fd, size),
			SQLITE_IOERR_TRUNCATE);
}

static int file_sync(sqlite3_file *base, int flags)
{
	struct file *file = (struct file *)base;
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
	return code_for(vfs, err, SQLITE_IOERR_FSYNC);
}

static int file_size(sqlite3_file *base, sqlite3_int64 *out)
{
	struct file *file = (struct file *)base;
	uint64_t size = 0;
	int code = flush(file);

	if (code == SQLITE_OK && file->fd >= 0)
		code = code_for(file->vfs, io_size(file->fd, &size),
				SQLITE_IOERR_FSTAT);
	*out = (sqlite3_int64)size;
	return code;
}

static int file_close(sqlite3_file *base)
{
	struct file *file = (struct file *)base;

	/* What is still buffered was never synced, so never committed. */
	free(file->buffer);
	if (file->fd >= 0)
		close(file->fd);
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
	return wal_index_map(&((struct file *)base)->vfs->index, region, size,
			     extend, out);
}

static int shm_lock(sqlite3_file *base, int first, int count, int flags)
{
	struct file *file = (struct file *)base;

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

static const sqlite3_io_methods file_methods = {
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

static int open_descriptor(const struct meta_options *options, const char *name,
			   int flags)
{
	if (options->read_only)
		return io_open(options->dir_fd, name, O_RDONLY);

	int fd = io_open(options->dir_fd, name, O_RDWR);
	if (fd != -ENOENT || !(flags & SQLITE_OPEN_CREATE))
		return fd;

	fd = io_open(options->dir_fd, name, O_RDWR | O_CREAT);
	if (fd >= 0 && io_sync(options->dir_fd)) {
		close(fd);
		return -EIO;
	}
	return fd;
}

static int open_temporary(struct vfs *vfs, sqlite3_file *out, int flags,
			  int *flags_out)
{
	errno = 0;

	int code = vfs->system->xOpen(vfs->system, NULL, out, flags, flags_out);
	if (code == SQLITE_OK)
		return code;
	return code_for(vfs, errno ? -errno : -EIO, code);
}

static int open_file(sqlite3_vfs *base, const char *name, sqlite3_file *out,
		     int flags, int *flags_out)
{
	struct vfs *vfs = (struct vfs *)base;
	bool is_wal = flags & SQLITE_OPEN_WAL;

	out->pMethods = NULL;
	if (!name)
		return open_temporary(vfs, out, flags, flags_out);
	if (!is_wal && !(flags & SQLITE_OPEN_MAIN_DB))
		return SQLITE_CANTOPEN;

	int fd = open_descriptor(&vfs->options,
				 is_wal ? WAL_FILE : DATABASE_FILE, flags);
	bool may_lack = is_wal && vfs->options.read_only;

	if ((fd == -ENOENT && !may_lack) || fd == -ELOOP || fd == -EISDIR)
		return SQLITE_CANTOPEN; /* damage, and no failure of the host */
	if (fd < 0 && fd != -ENOENT)
		return code_for(vfs, fd, SQLITE_CANTOPEN);

	*(struct file *)out = (struct file){ .base.pMethods = &file_methods,
					     .vfs = vfs,
					     .fd = MAX(fd, -1),
					     .is_wal = is_wal };
	if (flags_out)
		*flags_out = flags;
	return SQLITE_OK;
}

/* SQLite would delete the WAL of a database that damage has emptied. */
static int refuse_delete(sqlite3_vfs *base, const char *name, int sync_dir)
{
	(void)base;
	(void)name;
	(void)sync_dir;
	return SQLITE_IOERR_DELETE;
}

static int file_exists(sqlite3_vfs *base, const char *name, int flags, int *out)
{
	struct vfs *vfs = (struct vfs *)base;

	(void)flags;
	*out = 0;
	if (strcmp(name, WAL_FILE) != 0)
		return SQLITE_OK;
	*out = !faccessat(vfs->options.dir_fd, name, F_OK, 0);
	if (*out || errno == ENOENT || errno == ELOOP)
		return SQLITE_OK;
	return code_for(vfs, -errno, SQLITE_IOERR_ACCESS);
}

static int full_name(sqlite3_vfs *base, const char *name, int capacity,
		     char *out)
{
	(void)base;
	snprintf(out, capacity, "%s", name);
	return SQLITE_OK;
}

static void configure_library(void)
{
	/* The statistics cost a global lock in every allocation. */
	sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

int vfs_open(const struct meta_options *options, struct vfs **out)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, configure_library);

	sqlite3_vfs *system = sqlite3_vfs_find(NULL);
	struct vfs *vfs = system ? calloc(1, sizeof(*vfs)) : NULL;

	if (!vfs)
		return -ENOMEM;
	snprintf(vfs->name, sizeof(vfs->name), "pleatfs-%p", (void *)vfs);
	vfs->system = system;
	vfs->options = *options;
	vfs->full_errno = -ENOSPC;
	vfs->open_errno = -EACCES;
	vfs->damage_logged = options->quiet;
	wal_index_init(&vfs->index);

	/* Clocks, sleep and randomness stay the system's. */
	vfs->base = *system;
	vfs->base.szOsFile = MAX(system->szOsFile, (int)sizeof(struct file));
	vfs->base.zName = vfs->name;
	vfs->base.xOpen = open_file;
	vfs->base.xDelete = refuse_delete;
	vfs->base.xAccess = file_exists;
	vfs->base.xFullPathname = full_name;
	sqlite3_vfs_register(&vfs->base, 0);
	*out = vfs;
	return 0;
}

void vfs_close(struct vfs *vfs)
{
	if (!vfs)
		return;
	sqlite3_vfs_unregister(&vfs->base);
	wal_index_destroy(&vfs->index);
	free(vfs);
}

const char *vfs_name(struct vfs *vfs)
{
	return vfs->name;
}

void vfs_feed_copy(struct vfs *vfs, struct keeper *keeper, uint64_t commit)
{
	vfs->keeper = keeper;
	vfs->copy_commit = commit;
}

int vfs_full_errno(struct vfs *vfs)
{
	return vfs->full_errno;
}

int vfs_open_errno(struct vfs *vfs)
{
	return vfs->open_errno;
}

void vfs_count_failure(struct vfs *vfs)
{
	vfs->failures++;
}

uint64_t vfs_failures(struct vfs *vfs)
{
	return vfs->failures;
}

uint64_t vfs_take_damage(struct vfs *vfs)
{
	return atomic_exchange(&vfs->last_damage, 0);
}

uint32_t vfs_wal_frames(struct vfs *vfs)
{
	return wal_index_frames(&vfs->index);
}

int vfs_find_damage(struct vfs *vfs, uint32_t pages, uint32_t *number_out)
{
	uint8_t page[DB_PAGE_BYTES];
	int fd = io_open(vfs->options.dir_fd, DATABASE_FILE, O_RDONLY);
	int err = MIN(fd, 0);

	*number_out = fd == -ENOENT;
	for (uint64_t number = 1; !err && !*number_out && number <= pages;
	     number++) {
		err = io_read(fd, page, sizeof(page),
			      (number - 1) * DB_PAGE_BYTES);

		bool sound =
			!err && db_page_is_sound(vfs->options.identity.uuid,
						 number, page);
		if (err == -ENODATA)
			err = 0;
		if (!err && !sound && number != DB_LOCK_PAGE &&
		    !wal_index_has_page(&vfs->index, number))
			*number_out = number;
	}
	if (fd >= 0)
		close(fd);
	if (!err || err == -ENOENT)
		return 0;
	vfs->failures++;
	return err;
}
