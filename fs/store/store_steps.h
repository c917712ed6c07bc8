/* What store.c and create.c share. */
#ifndef FS_STORE_STORE_STEPS_H
#define FS_STORE_STORE_STEPS_H

#include "fs/store/store.h"

/* Takes no lock, and reads nothing. */
int store_open_directory(const char *path, struct store **out);

/* Makes the directory if it is missing, unless the store is read-only. */
int store_open_packs(struct store *store);

bool store_has(const struct store *store, const char *name);

/* Whether it is what a store_create() left that never got its superblock. */
bool store_is_unfinished(const struct store *store);

#endif
