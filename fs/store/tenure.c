#include "fs/store/tenure.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/named.h"

int tenure_begin(struct tenure *tenure, const struct store *store)
{
	tenure->database_fd = io_open(store->dir_fd, DATABASE_FILE, O_RDONLY);
	if (tenure->database_fd < 0)
		return tenure->database_fd;
	tenure->wal_fd = io_open(store->dir_fd, WAL_FILE, O_RDONLY);
	return MIN(tenure->wal_fd, 0);
}

void tenure_end(struct tenure *tenure)
{
	if (tenure->database_fd >= 0)
		close(tenure->database_fd);
	if (tenure->wal_fd >= 0)
		close(tenure->wal_fd);
}

int tenure_report(const char *name)
{
	log_line(LOG_ERR,
		 "%s was replaced or deleted by another program while the store"
		 " was in use, so no more changes can be saved",
		 name);
	return -ESTALE;
}

/*
 * Whether the directory still has the path that it was opened by. This avoids a
 * path lookup, which might by now lead through our own mount and deadlock.
 */
static bool is_in_place(const struct store *store)
{
	char link[32], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", store->dir_fd);
	return readlink(link, path, sizeof(path) - 1) > 0 &&
	       !strcmp(path, store->path);
}

/* Whether the next mount of the same path would find some other store. */
static bool is_supplanted(const struct store *store)
{
	char path[PATH_MAX + sizeof("/" SUPERBLOCK_FILE)];

	if (is_in_place(store))
		return false;
	snprintf(path, sizeof(path), "%s/" SUPERBLOCK_FILE, store->path);
	if (access(path, F_OK))
		return false;
	/* The dot follows a symlink that was left in the directory's place. */
	snprintf(path, sizeof(path), "%s/.", store->path);
	return named_check(AT_FDCWD, path, store->dir_fd);
}

int tenure_check(const struct tenure *tenure, const struct store *store)
{
	if (is_supplanted(store))
		return tenure_report(store->path);
	if (named_check(store->dir_fd, DATABASE_FILE, tenure->database_fd))
		return tenure_report(DATABASE_FILE);
	if (named_check(store->dir_fd, WAL_FILE, tenure->wal_fd))
		return tenure_report(WAL_FILE);
	if (named_check(store->dir_fd, PACKS_DIR, store->packs_fd))
		return tenure_report(PACKS_DIR);
	return 0;
}

/*
 * The superblock is opened by name for each write. So it does no harm if a copy
 * has replaced it, and only its absence is an error.
 */
int tenure_check_superblock(const struct store *store)
{
	if (faccessat(store->dir_fd, SUPERBLOCK_FILE, F_OK, 0) &&
	    errno == ENOENT)
		return tenure_report(SUPERBLOCK_FILE);
	return 0;
}
