/*
 * Reads a volume's committed tables without its cache: the tree in order, the
 * stored page behind each page of a file, and the paths of an inode.
 */
#ifndef FS_SCAN_SCAN_H
#define FS_SCAN_SCAN_H

#include "fs/scan/bitset.h"
#include "fs/scan/page_map.h"
#include "fs/scan/paths.h"
#include "fs/scan/tree_cursor.h"

#endif
