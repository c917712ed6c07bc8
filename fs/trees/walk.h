/* Visits all that one side holds, depth first, in the order of the names. */
#ifndef FS_TREES_WALK_H
#define FS_TREES_WALK_H

#include "fs/trees/trees.h"

enum { WALK_SKIP = 1, WALK_DEPTH_MAX = 2048 };

/* A negative errno from any of these ends the walk and is returned from it. */
struct walker {
	/* The top comes first. WALK_SKIP passes over a directory's contents. */
	int (*visit)(void *arg, const char *path, const struct stat *status);
	/* For what cannot be looked at, or listed to its end. */
	int (*fail)(void *arg, const char *path, int err);
	void *arg;
};

int walk(struct side *side, const struct walker *walker);

#endif
