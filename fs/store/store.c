#include "fs/store/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/io.h"
#include "fs/store/lock.h"

enum { SLOTS = 2, SLOT_SPACING = 4096 };

/* The incompatible features that this program understands. */
#define KNOWN_FEATURES 0ULL

int store_needs_repair(const char *path, const char *cause, struct why *why)
{
	return why_set(why, -EUCLEAN,
		       "%s: %s; run 'pleatfs verify --repair' on it", path,
		       cause);
}

static int open_directory(const char *path, struct store **out)
{
	struct store *store = malloc(sizeof(*store));

	if (!store)
		return -ENOMEM;
	*store = (struct store){ .dir_fd = -1, .packs_fd = -1, .lock_fd = -1 };
	store->path = realpath(path, NULL);
	if (store->path)
		store->dir_fd =
			open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->dir_fd < 0) {
		int err = -errno;

		store_close(store);
		return err ? err : -EIO;
	}
	*out = store;
	return 0;
}

void store_close(struct store *store)
{
	if (!store)
		return;

	/* The lock file last: that is what others wait on. */
	const int fds[] = { store->packs_fd, store->dir_fd, store->lock_fd };
	for (size_t i = 0; i < ARRAY_COUNT(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	free(store->path);
	free(store);
}

static bool exists(const struct store *store, const char *name)
{
	return !faccessat(store->dir_fd, name, F_OK, 0);
}

/* A missing directory costs only the pages that were in it. */
static int open_packs(struct store *store)
{
	store->packs_fd =
		io_open(store->dir_fd, PACKS_DIR, O_RDONLY | O_DIRECTORY);
	if (store->packs_fd == -ENOENT && store->read_only)
		return 0;
	if (store->packs_fd == -ENOENT)
		store->packs_fd = io_make_dir(store->dir_fd, PACKS_DIR);
	return MIN(store->packs_fd, 0);
}

/* The root of a fresh ext4 filesystem counts as empty. */
static bool is_empty(const char *path)
{
	DIR *dir = opendir(path);
	const struct dirent *entry = NULL;

	if (!dir)
		return false;
	while ((entry = readdir(dir)) &&
	       (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..") ||
		!strcmp(entry->d_name, "lost+found")))
		continue;
	closedir(dir);
	return !entry;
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

static int furnish(struct store *store, struct why *why)
{
	struct store_identity *identity = &store->label.identity;

	if (exists(store, SUPERBLOCK_FILE))
		return why_set(why, -EEXIST,
			       "%s is already a store; mount it, or choose"
			       " another directory",
			       store->path);
	if (!is_empty(store->path))
		return why_set(why, -ENOTEMPTY,
			       "%s is not empty; choose a missing or empty"
			       " directory",
			       store->path);

	int err = lock_take(store, "init", why);
	if (err)
		return err;
	/* FAT has no modes to set, and says so with EPERM. */
	if (fchmod(store->dir_fd, 0700) && errno != EPERM)
		err = -errno;
	if (!err && exists(store, SUPERBLOCK_FILE))
		err = -EEXIST; /* another init had the lock first */
	identity->version = FORMAT_VERSION;
	if (!err && getentropy(identity->uuid, UUID_BYTES))
		err = -errno;
	if (!err)
		err = open_packs(store);
	if (!err)
		err = sync_parent(store);
	return err ? why_set(why, err, "cannot make a store in %s: %s",
			     store->path, strerror(-err))
		   : 0;
}

int store_create(const char *path, struct store **out, struct why *why)
{
	struct store *store = NULL;
	int err = mkdir(path, 0700) && errno != EEXIST ? -errno : 0;

	if (!err)
		err = open_directory(path, &store);
	if (!store)
		return why_set(why, err, "cannot make a store in %s: %s%s",
			       path, strerror(-err),
			       err == -ENOENT
				       ? "; its parent directory must exist"
				       : "");
	err = furnish(store, why);
	if (err)
		store_close(store);
	else
		*out = store;
	return err;
}

void store_unmake(struct store *store)
{
	static const char *const files[] = {
		SUPERBLOCK_FILE, SUPERBLOCK_DRAFT_FILE,
		COPY_DRAFT_FILE, COPY_FILE,
		WAL_FILE,	 DATABASE_FILE,
		RESERVE_FILE,	 LOCK_FILE
	};

	for (size_t i = 0; i < ARRAY_COUNT(files); i++)
		io_remove(store->dir_fd, files[i]);
	unlinkat(store->dir_fd, PACKS_DIR, AT_REMOVEDIR);
}

static int read_label(const struct store *store, const char *name,
		      uint64_t offset, struct label *out)
{
	int fd = io_open(store->dir_fd, name, O_RDONLY);

	if (fd < 0)
		return fd;

	int err = label_read(fd, offset, out);
	close(fd);
	return err;
}

static bool is_newer(const struct store_identity *identity)
{
	return identity->version > FORMAT_VERSION ||
	       (identity->incompatible & ~KNOWN_FEATURES);
}

static int read_slots(struct store *store)
{
	int err = -EMEDIUMTYPE;

	store->bad_slots = 0;
	for (unsigned slot = 0; slot < SLOTS; slot++) {
		struct label label = { 0 };
		int slot_err = read_label(store, SUPERBLOCK_FILE,
					  slot * SLOT_SPACING, &label);

		if (slot_err) {
			store->bad_slots |= 1U << slot;
			err = err ? slot_err : 0;
		} else if (err || is_newer(&label.identity) ||
			   (label.commit > store->label.commit &&
			    !is_newer(&store->label.identity))) {
			store->label = label;
			store->next_slot = (slot + 1) % SLOTS;
			err = 0;
		}
	}
	return err;
}

unsigned store_find_bad_slots(const struct store *store)
{
	struct store reading = { .dir_fd = store->dir_fd };

	read_slots(&reading);
	return reading.bad_slots;
}

static int load_label(struct store *store, bool salvage, struct why *why)
{
	const struct store_identity *identity = &store->label.identity;
	int err = read_slots(store);

	if (err == -EACCES)
		return why_set(why, err,
			       "cannot read %s: permission denied; a store is"
			       " private to its owner",
			       store->path);
	if (err && read_label(store, COPY_FILE, 0, &store->label))
		return why_set(why, -EMEDIUMTYPE,
			       exists(store, DATABASE_FILE)
				       ? "%s is not a store, or has lost both"
					 " its superblock and its metadata copy"
				       : "%s is not a pleatfs store; make one"
					 " with 'pleatfs init'",
			       store->path);
	if (is_newer(identity))
		return why_set(
			why, -EPROTONOSUPPORT,
			"%s has a newer format (version %u, features"
			" %#llx) than this program reads; upgrade pleatfs",
			store->path, identity->version,
			(unsigned long long)identity->incompatible);
	if (err && !salvage)
		return store_needs_repair(store->path,
					  "the superblock is damaged", why);
	return 0;
}

bool store_is_at(int dir_fd)
{
	struct label label;
	struct stat status;

	if (fstatat(dir_fd, SUPERBLOCK_FILE, &status, 0) ||
	    !S_ISREG(status.st_mode))
		return false;

	int fd = io_open(dir_fd, SUPERBLOCK_FILE, O_RDONLY);
	if (fd < 0)
		return false;

	bool has_label = !label_read(fd, 0, &label);
	close(fd);
	return has_label;
}

static bool is_on_network(const struct store *store)
{
	enum { LUSTRE_MAGIC = 0x0bd00bd0, GPFS_MAGIC = 0x47504653 };
	static const uint32_t kinds[] = {
		NFS_SUPER_MAGIC,  SMB_SUPER_MAGIC, CIFS_SUPER_MAGIC,
		SMB2_SUPER_MAGIC, AFS_SUPER_MAGIC, AFS_FS_MAGIC,
		CEPH_SUPER_MAGIC, V9FS_MAGIC,	   CODA_SUPER_MAGIC,
		LUSTRE_MAGIC,	  GPFS_MAGIC,
	};
	struct statfs host = { 0 };

	fstatfs(store->dir_fd, &host);
	for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
		if ((uint32_t)host.f_type == kinds[i])
			return true;
	return false;
}

static int enter(struct store *store, const struct store_options *options,
		 struct why *why)
{
	/* Before the lock too: a stranger's directory must not get one. */
	int err = load_label(store, options->salvage, why);

	if (!err && options->refuse_network && !options->read_only &&
	    is_on_network(store))
		err = why_set(why, -EPERM,
			      "%s is on a network filesystem, whose locks may"
			      " fail; mount it with -o ro or -o allow_network",
			      store->path);
	if (!err)
		err = lock_take(store, options->purpose, why);
	if (!err)
		err = load_label(store, options->salvage, why);
	if (err)
		return err;
	err = open_packs(store);
	return err ? why_set(why, err, "cannot open %s/" PACKS_DIR ": %s",
			     store->path, strerror(-err))
		   : 0;
}

int store_open(const char *path, const struct store_options *options,
	       struct store **out, struct why *why)
{
	struct store *store = NULL;
	int err = open_directory(path, &store);

	if (err == -ENOENT || err == -ENOTDIR)
		return why_set(why, err,
			       "%s is not a pleatfs store (%s); make one with"
			       " 'pleatfs init'",
			       path, strerror(-err));
	if (!store)
		return why_set(why, err, "cannot open %s: %s", path,
			       strerror(-err));
	store->read_only = options->read_only;
	err = enter(store, options, why);
	if (err)
		store_close(store);
	else
		*out = store;
	return err;
}

static int write_slots(struct store *store, const char *name, unsigned slots,
		       int flags)
{
	int fd = io_open(store->dir_fd, name, O_RDWR | flags);
	int err = MIN(fd, 0);

	for (; !err && slots; slots--) {
		err = label_write(fd, store->next_slot * SLOT_SPACING,
				  &store->label);
		if (!err)
			err = io_sync(fd);
		if (err)
			break;
		store->bad_slots &= ~(1U << store->next_slot);
		store->next_slot = (store->next_slot + 1) % SLOTS;
	}
	if (fd >= 0)
		close(fd);
	return err;
}

int store_write_superblock(struct store *store)
{
	if (exists(store, SUPERBLOCK_FILE))
		return write_slots(store, SUPERBLOCK_FILE, SLOTS, 0);

	/* The name is what makes a directory a store, so it comes last. */
	int err = write_slots(store, SUPERBLOCK_DRAFT_FILE, SLOTS, O_CREAT);
	if (!err)
		err = io_rename(store->dir_fd, SUPERBLOCK_DRAFT_FILE,
				SUPERBLOCK_FILE);
	return err ? err : io_sync(store->dir_fd);
}

int store_mark_durable(struct store *store, uint64_t commit)
{
	uint64_t before = store->label.commit;

	if (commit == before)
		return 0;
	store->label.commit = commit;

	int err = write_slots(store, SUPERBLOCK_FILE, 1, 0);
	if (err)
		store->label.commit = before;
	return err;
}
