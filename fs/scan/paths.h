/*
 * Finds the paths of inodes. A path starts with '/', the root of the volume,
 * and may hold any bytes. One that cannot be followed to the root starts with
 * "<inode N>" instead.
 */
#ifndef FS_SCAN_PATHS_H
#define FS_SCAN_PATHS_H

#include "meta/rows.h"

/* A failure ends the search and is returned from it. */
typedef int paths_visit(void *arg, uint64_t ino, const char *path);

/*
 * Visits every name of each of `inos`, which ascend, in one pass over all
 * entries; then visits as "<inode N>" each one that it found no name for.
 * Entries that cannot be read are passed over.
 */
int paths_find(struct meta_db *db, const uint64_t *inos, size_t count,
	       paths_visit *visit, void *arg);

/* Compares inode numbers for qsort(), in the order that paths_find() needs. */
int paths_compare_inos(const void *left, const void *right);

#endif
