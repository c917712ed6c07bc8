/*
 * Matches patterns of fnmatch(3) against the paths of a depth-first walk. What
 * a directory's path has matched so far is kept, so an entry costs in
 * proportion to its own name, however deep it lies.
 *
 * A pattern that starts with '/' must match the whole path, and any other its
 * last names. Wildcards also match '/'.
 */
#ifndef FS_OPTIMIZE_GLOBS_H
#define FS_OPTIMIZE_GLOBS_H

#include "base/array.h"

/* Starts zeroed. */
struct globs {
	struct array steps;  /* of all the patterns, end to end */
	struct array levels; /* for each depth, which steps have been reached */
};

/* Add every pattern before the first match. */
int globs_add(struct globs *globs, const char *pattern);

/*
 * Returns 1 if any pattern matches the path that ends in `name`. With a `depth`
 * of 1 the name is in the top directory. Otherwise it is in the directory that
 * was last passed with `depth` - 1.
 */
int globs_match(struct globs *globs, size_t depth, const char *name);

void globs_release(struct globs *globs);

#endif
