/* What a path that the user typed means: a directory of which store, if any. */
#ifndef FS_TRANSFER_PLACE_H
#define FS_TRANSFER_PLACE_H

#include <limits.h>

enum place_kind {
	PLACE_PLAIN, /* in no store and no mount, or out of our reach */
	PLACE_STORE, /* a store's directory, or a path below it */
	PLACE_MOUNT,
};

struct place {
	enum place_kind kind;
	/*
	 * The store, or the last directory of the mount that exists. With no
	 * `inner`, it is spelt as it was typed, if that leads there.
	 */
	char root[PATH_MAX];
	char inner[PATH_MAX]; /* the rest: "", or like "/a/b" */
};

/*
 * The innermost store counts, also if it is kept inside a mount. The path need
 * not exist. Fails only with -ENAMETOOLONG.
 */
int place_find(const char *typed, struct place *out);

/*
 * Visits each store that lies among the own files of another, where earlier
 * releases made them. Stops at the first visit that does not return 0.
 */
int place_each_stray(const char *store_path,
		     int (*visit)(void *arg, const char *path), void *arg);

#endif
