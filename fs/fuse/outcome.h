/*
 * How a mount ended. The daemon outlives its mount, so it leaves that in the
 * lock file, after the holder's text, for `unmount` to read.
 */
#ifndef FS_FUSE_OUTCOME_H
#define FS_FUSE_OUTCOME_H

#include "fs/store/lock.h"

enum outcome_state {
	OUTCOME_UNKNOWN, /* an older daemon, or another writer since */
	OUTCOME_PENDING,
	OUTCOME_SAVED,
	OUTCOME_FAILED,
};

struct outcome_writer {
	int fd; /* keeps the store locked; -1 if there is nothing to tell */
	struct lock_holder holder;
};

void outcome_begin(const struct store *store, struct outcome_writer *out);

/* `failure` is NULL if everything was saved. */
void outcome_end(struct outcome_writer *writer, const struct why *failure);

/* What `holder` left. For OUTCOME_FAILED, `why` gets its words. */
enum outcome_state outcome_read(const char *store_path,
				const struct lock_holder *holder,
				struct why *why);

#endif
