/*
 * Making a store. SUPERBLOCK_FIRST_FILE is made before anything but the lock,
 * and is renamed to become the superblock. So a directory is a whole store, or
 * it is marked as holding nothing of value, and the next attempt may clear it.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "base/io.h"
#include "fs/store/lock.h"
#include "fs/store/packs.h"
#include "fs/store/store_steps.h"

/*
 * These are removed in this order. The metadata copy goes early, because while
 * it is there a repair would turn the remaining files into a store.
 */
static const char *const files[] = {
	SUPERBLOCK_FILE, SUPERBLOCK_DRAFT_FILE, COPY_DRAFT_FILE, COPY_FILE,
	WAL_FILE,	 DATABASE_FILE,		RESERVE_FILE,	 HEALTH_FILE,
};

/* Whether `test` holds for every name in a directory that can be read. */
static bool all_names(int dir_fd, bool (*test)(int dir_fd, const char *name))
{
	int fd = io_open(dir_fd, ".", O_RDONLY | O_DIRECTORY);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!dir) {
		if (fd >= 0)
			close(fd);
		return false;
	}
	while ((entry = readdir(dir)) &&
	       (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
		test(dir_fd, entry->d_name)))
		continue;
	closedir(dir);
	return !entry;
}

/* The root of a fresh ext4 filesystem counts as empty. */
static bool is_ignorable(int dir_fd, const char *name)
{
	return !strcmp(name, "lost+found") ||
	       (!strcmp(name, LOCK_FILE) &&
		lock_is_left_by(dir_fd, LOCK_FOR_CREATING));
}

static bool is_leftover(int dir_fd, const char *name)
{
	for (size_t i = 0; i < ARRAY_COUNT(files); i++)
		if (!strcmp(name, files[i]))
			return true;
	return !strcmp(name, PACKS_DIR) ||
	       !strcmp(name, SUPERBLOCK_FIRST_FILE) ||
	       is_ignorable(dir_fd, name);
}

bool store_is_unfinished(const struct store *store)
{
	return store_has(store, SUPERBLOCK_FIRST_FILE) &&
	       !store_has(store, SUPERBLOCK_FILE) &&
	       lock_is_left_by(store->dir_fd, LOCK_FOR_CREATING);
}

static int check_vacant(const struct store *store, struct why *why)
{
	if (store_has(store, SUPERBLOCK_FILE))
		return why_set(why, -EEXIST,
			       "%s is already a store; mount it, or choose"
			       " another directory",
			       store->path);
	if (!all_names(store->dir_fd,
		       store_is_unfinished(store) ? is_leftover : is_ignorable))
		return why_set(why, -ENOTEMPTY,
			       "%s is not empty; choose a missing or empty"
			       " directory",
			       store->path);
	return 0;
}

static bool remove_name(int dir_fd, const char *name)
{
	return !io_remove(dir_fd, name);
}

static bool remove_unless_pack(int dir_fd, const char *name)
{
	return !strcmp(name, pack_name(strtoull(name, NULL, 16)).text) ||
	       remove_name(dir_fd, name);
}

/* Removes all but SUPERBLOCK_FIRST_FILE, the lock and PACKS_DIR itself. */
static int clear(const struct store *store, bool keeps_packs)
{
	int err = 0;

	for (size_t i = 0; i < ARRAY_COUNT(files); i++)
		err = io_remove(store->dir_fd, files[i]) ?: err;
	if (store->packs_fd >= 0 &&
	    !all_names(store->packs_fd,
		       keeps_packs ? remove_unless_pack : remove_name))
		err = err ?: -EIO;
	return err;
}

/* The mark counts only with the lock's text, so that is made durable first. */
static int mark_unfinished(const struct store *store)
{
	int err = io_sync(store->lock_fd);
	int fd = err ? err
		     : io_open(store->dir_fd, SUPERBLOCK_FIRST_FILE,
			       O_WRONLY | O_CREAT);

	if (fd < 0)
		return fd;
	close(fd);
	return io_sync(store->dir_fd);
}

static int sync_parent(const struct store *store)
{
	int fd = io_open(store->dir_fd, "..", O_RDONLY | O_DIRECTORY);

	if (fd < 0)
		return fd == -EACCES ? 0 : fd;

	int err = io_sync(fd);
	close(fd);
	return err;
}

static int initialize(struct store *store, bool keeps_packs)
{
	struct store_identity *identity = &store->label.identity;
	bool has_leftovers = store_is_unfinished(store);
	struct host_kind host;

	/* FAT has no modes to set, and says so with EPERM. */
	if (fchmod(store->dir_fd, 0700) && errno != EPERM)
		return -errno;
	identity->version = FORMAT_VERSION;
	if (getentropy(identity->uuid, UUID_BYTES))
		return -errno;

	int err = mark_unfinished(store);
	if (!err)
		err = store_open_packs(store);
	if (!err && has_leftovers)
		err = clear(store, keeps_packs);
	if (!err)
		err = sync_parent(store);
	host_identify(store->dir_fd, &host);
	return err ?: host_sync_backing(&host);
}

/*
 * A store inside another store's directory would be left out of that store's
 * snapshots, and would be deleted along with it.
 */
static int refuse_nesting(const struct store *store, struct why *why)
{
	int size = (int)store_find_enclosing(store->path);

	if (!size || !store->path[size])
		return 0;
	return why_set(why, -EINVAL,
		       "%s is inside the store %.*s; choose a place outside it",
		       store->path, size, store->path);
}

static int cannot_make(const char *path, int err, struct why *why)
{
	return why_set(why, err, "cannot make a store in %s: %s%s", path,
		       strerror(-err),
		       err == -ENOENT ? "; its parent directory must exist"
				      : "");
}

static int lock_and_initialize(struct store *store, bool keeps_packs,
			       struct why *why)
{
	/* Check before locking too, so that a refusal leaves no lock file. */
	int err = refuse_nesting(store, why) ?: check_vacant(store, why);

	if (!err)
		err = lock_take(store, LOCK_FOR_CREATING, why);
	if (!err)
		err = check_vacant(store, why);
	if (err)
		return err;
	err = initialize(store, keeps_packs);
	return err ? cannot_make(store->path, err, why) : 0;
}

static int create_once(const char *path, bool keeps_packs, struct store **out,
		       struct why *why)
{
	struct store *store = NULL;
	bool is_new = !mkdir(path, 0700);
	int err = is_new || errno == EEXIST ? 0 : -errno;

	if (!err)
		err = store_open_directory(path, &store);
	if (!store)
		return cannot_make(path, err, why);
	err = lock_and_initialize(store, keeps_packs, why);
	if (err && is_new)
		rmdir(store->path);
	if (err)
		store_close(store);
	else
		*out = store;
	return err;
}

int store_create(const char *path, struct store **out, struct why *why)
{
	int err = create_once(path, false, out, why);

	/*
	 * A daemon whose command was killed removes its unfinished snapshot,
	 * perhaps while the same command waits here for the lock.
	 */
	return err == -ENOENT ? create_once(path, false, out, why) : err;
}

int store_create_or_resume(const char *path, struct store **out,
			   struct why *why)
{
	return create_once(path, true, out, why);
}

void store_unmake(struct store *store)
{
	/* Mark the store as unfinished first, in case clearing it fails. */
	io_rename(store->dir_fd, SUPERBLOCK_FILE, SUPERBLOCK_FIRST_FILE);
	if (clear(store, false))
		return;
	unlinkat(store->dir_fd, PACKS_DIR, AT_REMOVEDIR);
	io_remove(store->dir_fd, SUPERBLOCK_FIRST_FILE);
	io_remove(store->dir_fd, LOCK_FILE);
}
