/* Counts the names of files that have several, during a walk. */
#ifndef FS_TREES_LINK_TALLY_H
#define FS_TREES_LINK_TALLY_H

#include <sys/stat.h>

#include "base/tree.h"

/*
 * Empty when zeroed. It holds the files of which some names are still to come.
 */
struct link_tally {
	struct tree files;
	uint64_t count, disk_bytes;
};

/* Returns 1 for each name but a file's first. */
int link_tally_add(struct link_tally *tally, const char *path,
		   const struct stat *status);

/* After the walk: a file that has a name outside the tree, or NULL. */
const char *link_tally_example(struct link_tally *tally);
void link_tally_clear(struct link_tally *tally);

#endif
