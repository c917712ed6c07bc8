/*
 * Mends a store that is not mounted. It never edits a damaged database: it
 * builds a new one from all that is left, and swaps that in.
 *
 * Invariants:
 *   R1  Until the new copy is renamed into place, nothing has changed. From
 *       then on, the store mounts as the new database or not at all, and
 *       another repair finishes the work from that copy.
 *   R2  No pack is written, cut or deleted: a snapshot may share it. One that
 *       nothing uses is set aside with the old database.
 *   R3  A page that was mapped never becomes a hole.
 *   R4  Before an input is replaced it is kept, as it was, in `damaged.N`.
 *   R5  Nothing is given up because the host failed to read or to allocate.
 */
#ifndef FS_VERIFY_REPAIR_H
#define FS_VERIFY_REPAIR_H

#include "fs/verify/checks.h"
#include "fs/verify/verify.h"

struct repair_options {
	enum repair_mode mode;
	struct codec *codec; /* a dry run checks the pages with this */
};

/*
 * Adds the problems that it finds, and its changes, to the findings of `check`,
 * which say whether it is a dry run. -EUCLEAN and a `why` if it has to leave
 * the store as it is.
 */
int repair_store(const char *path, const struct repair_options *options,
		 struct check check, struct why *why);

#endif
