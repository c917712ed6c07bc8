/*
 * Tells a writer whether the files that it holds open are still the store's.
 * A sync tool may rename copies over them or delete them, and whatever is then
 * written to the old ones is lost. fs/store/packs.h checks the packs.
 *
 * Threads: any may check.
 */
#ifndef FS_STORE_TENURE_H
#define FS_STORE_TENURE_H

#include "fs/store/store.h"

struct tenure {
	int database_fd, wal_fd; /* negative until tenure_begin() */
};

/* Call this straight after the database has been opened for writing. */
int tenure_begin(struct tenure *tenure, const struct store *store);
void tenure_end(struct tenure *tenure);

/*
 * Logs and returns -ESTALE if the database, its WAL or either directory was
 * deleted or replaced. The store's directory may be renamed.
 */
int tenure_check(const struct tenure *tenure, const struct store *store);

/*
 * Logs and returns -ESTALE if the superblock is gone. It is a separate check so
 * that it can be made just before the superblock is written.
 */
int tenure_check_superblock(const struct store *store);

/* Logs that `name` is no longer the store's, and returns -ESTALE. */
int tenure_report(const char *name);

#endif
