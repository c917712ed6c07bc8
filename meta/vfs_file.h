/*
 * The state that the two halves of the VFS share. meta/vfs.c opens files, and
 * meta/vfs_file.c reads and writes them. Private to meta/.
 */
#ifndef META_VFS_FILE_H
#define META_VFS_FILE_H

#include <stdatomic.h>

#include "meta/vfs.h"
#include "meta/wal_index.h"

enum { FD_MISSING = -1, FD_NOT_OPENED = -2 };

struct vfs {
	sqlite3_vfs base;
	sqlite3_vfs *system; /* for temporary files */
	char name[32];
	struct meta_options options;
	struct wal_index index;
	int database_fd, wal_fd; /* FD_NOT_OPENED at first */
	struct keeper *keeper;
	uint64_t copy_commit;
	atomic_int full_errno, open_errno;
	_Atomic uint64_t failures;
	_Atomic uint64_t last_damage;
	atomic_bool damage_logged;
};

struct vfs_file {
	sqlite3_file base;
	struct vfs *vfs;
	int fd; /* the VFS's; FD_MISSING if a read-only store has no WAL */
	bool is_wal;
	struct wal_locks locks;
	uint8_t *buffer; /* WAL bytes not yet written, from buffer_offset */
	size_t buffered;
	uint64_t buffer_offset;
	uint32_t page_crc;     /* of as much of a frame's page as is written */
	bool is_synced_midway; /* the last sync fell inside a frame */
};

extern const sqlite3_io_methods vfs_file_methods;

/*
 * Converts 0 or a negative errno to SQLite's code, and counts a failure. An
 * errno with no code of its own gives `otherwise`.
 */
int vfs_sqlite_code(struct vfs *vfs, int err, int otherwise);

#endif
