/*
 * Records how a mount ended. The daemon makes its last commit after the mount
 * has gone, so it cannot reply to anyone. It writes the result in the lock file
 * instead, after the description of the holder, for `unmount` to read.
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
	/* This keeps the store locked. It is -1 on a read-only mount. */
	int fd;
	struct lock_holder holder;
};

void outcome_begin(const struct store *store, struct outcome_writer *out);

/* `failure` is NULL if everything was saved. */
void outcome_end(struct outcome_writer *writer, const struct why *failure);

/*
 * Returns the state that `holder` recorded. For OUTCOME_FAILED, `why` receives
 * its message.
 */
enum outcome_state outcome_read(const char *store_path,
				const struct lock_holder *holder,
				struct why *why);

#endif
