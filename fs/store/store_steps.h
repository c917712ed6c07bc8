/* What store.c and create.c share. */
#ifndef FS_STORE_STORE_STEPS_H
#define FS_STORE_STORE_STEPS_H

#include "fs/store/store.h"

/* Opens the directory, but takes no lock and reads nothing. */
int store_open_directory(const char *path, struct store **out);

/* Makes PACKS_DIR if it is missing, unless the store is read-only. */
int store_open_packs(struct store *store);

bool store_has(const struct store *store, const char *name);

/* Whether store_create() began this store, and it never got a superblock. */
bool store_is_unfinished(const struct store *store);

#endif
