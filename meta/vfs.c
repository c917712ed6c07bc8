#include "meta/vfs.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "meta/vfs_file.h"

int vfs_sqlite_code(struct vfs *vfs, int err, int otherwise)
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

/*
 * All connections share the descriptors that the first one opened. So a later
 * one needs none of its own, and reads the same files even if another program
 * has replaced them.
 */
static int open_once(struct vfs *vfs, bool is_wal, int flags, int *fd_out)
{
	if (*fd_out != FD_NOT_OPENED)
		return SQLITE_OK;

	int fd = open_descriptor(&vfs->options,
				 is_wal ? WAL_FILE : DATABASE_FILE, flags);
	bool may_lack = is_wal && vfs->options.read_only;

	if ((fd == -ENOENT && !may_lack) || fd == -ELOOP || fd == -EISDIR)
		return SQLITE_CANTOPEN; /* not counted as a host failure */
	if (fd < 0 && fd != -ENOENT)
		return vfs_sqlite_code(vfs, fd, SQLITE_CANTOPEN);
	*fd_out = fd < 0 ? FD_MISSING : fd;
	return SQLITE_OK;
}

static int open_temporary(struct vfs *vfs, sqlite3_file *out, int flags,
			  int *flags_out)
{
	errno = 0;

	int code = vfs->system->xOpen(vfs->system, NULL, out, flags, flags_out);
	if (code == SQLITE_OK)
		return code;
	return vfs_sqlite_code(vfs, errno ? -errno : -EIO, code);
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

	int *fd = is_wal ? &vfs->wal_fd : &vfs->database_fd;
	int code = open_once(vfs, is_wal, flags, fd);
	if (code != SQLITE_OK)
		return code;

	*(struct vfs_file *)out =
		(struct vfs_file){ .base.pMethods = &vfs_file_methods,
				   .vfs = vfs,
				   .fd = *fd,
				   .is_wal = is_wal };
	if (flags_out)
		*flags_out = flags;
	return SQLITE_OK;
}

/*
 * SQLite deletes the WAL when it finds an empty database file. If damage
 * emptied that file, repair needs the WAL, so nothing may ever be deleted.
 */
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
	*out = vfs->wal_fd >= 0 ||
	       !faccessat(vfs->options.dir_fd, name, F_OK, 0);
	if (*out || errno == ENOENT || errno == ELOOP)
		return SQLITE_OK;
	return vfs_sqlite_code(vfs, -errno, SQLITE_IOERR_ACCESS);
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
	/* SQLite's memory statistics take a global lock in each allocation. */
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
	vfs->database_fd = vfs->wal_fd = FD_NOT_OPENED;
	vfs->full_errno = -ENOSPC;
	vfs->open_errno = -EACCES;
	vfs->damage_logged = options->quiet;
	wal_index_init(&vfs->index);

	/* Clocks, sleep and randomness stay the system's. */
	vfs->base = *system;
	vfs->base.szOsFile =
		MAX(system->szOsFile, (int)sizeof(struct vfs_file));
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
	if (vfs->database_fd >= 0)
		close(vfs->database_fd);
	if (vfs->wal_fd >= 0)
		close(vfs->wal_fd);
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
