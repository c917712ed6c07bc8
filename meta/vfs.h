/*
 * SQLite's way to one store's files, through base/io.h. It checksums pages,
 * feeds the metadata copy, and draws on the reserve when the disk is full.
 * It takes no file locks: the caller holds the store's. Private to meta/.
 */
#ifndef META_VFS_H
#define META_VFS_H

#include "meta/db_page.h"
#include "meta/keeper.h"
#include "meta/meta.h"

struct vfs;

int vfs_open(const struct meta_options *options, struct vfs **out);

/* After its connections are closed. Accepts NULL. */
void vfs_close(struct vfs *vfs);

/* The name to open a connection with. */
const char *vfs_name(struct vfs *vfs);

/*
 * From now on pages written to the database go to `keeper` too, and a sync
 * of the database seals its copy as holding `commit`. NULL stops that.
 */
void vfs_feed_copy(struct vfs *vfs, struct keeper *keeper, uint64_t commit);

/* What the last SQLITE_FULL stood for: -ENOSPC or -EDQUOT. */
int vfs_full_errno(struct vfs *vfs);

/* What the last SQLITE_PERM stood for: -EMFILE, -ENFILE or -EACCES. */
int vfs_open_errno(struct vfs *vfs);

/* Grows whenever a call to the host fails. Damage does not count. */
uint64_t vfs_failures(struct vfs *vfs);
void vfs_count_failure(struct vfs *vfs);

/*
 * Returns a number that identifies the last damaged page met since the previous
 * call, or 0 if there was none.
 */
uint64_t vfs_take_damage(struct vfs *vfs);

uint32_t vfs_wal_frames(struct vfs *vfs);

/*
 * The first of the database's `pages`, free ones too, that is damaged or
 * missing and that the WAL does not replace; 0 if none. Hold a read
 * transaction.
 */
int vfs_find_damage(struct vfs *vfs, uint32_t pages, uint32_t *number_out);

#endif
