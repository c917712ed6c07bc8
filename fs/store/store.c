#include "fs/store/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host.h"
#include "base/io.h"
#include "cpu_ref/encodings.h"
#include "fs/store/lock.h"
#include "fs/store/store_steps.h"

enum { SLOTS = 2, SLOT_SPACING = 4096 };

int store_needs_repair(const char *path, const char *cause, struct why *why)
{
	return why_set(why, -EUCLEAN,
		       "%s: %s; run 'pleatfs verify --repair' on it", path,
		       cause);
}

int store_open_directory(const char *path, struct store **out)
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

	/* Close the lock file last, because other processes wait on it. */
	const int fds[] = { store->packs_fd, store->dir_fd, store->lock_fd };
	for (size_t i = 0; i < ARRAY_COUNT(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	free(store->path);
	free(store);
}

bool store_has(const struct store *store, const char *name)
{
	return !faccessat(store->dir_fd, name, F_OK, 0);
}

/* A missing directory costs only the pages that were in it. */
int store_open_packs(struct store *store)
{
	store->packs_fd =
		io_open(store->dir_fd, PACKS_DIR, O_RDONLY | O_DIRECTORY);
	if (store->packs_fd == -ENOENT && store->read_only)
		return 0;
	if (store->packs_fd == -ENOENT)
		store->packs_fd = io_make_dir(store->dir_fd, PACKS_DIR);
	return MIN(store->packs_fd, 0);
}

static int read_label_once(const struct store *store, const char *name,
			   uint64_t offset, struct label *out)
{
	int fd = io_open(store->dir_fd, name, O_RDONLY);

	if (fd < 0)
		return fd;

	int err = label_read(fd, offset, out);
	close(fd);
	return err;
}

static bool is_shortage(int err)
{
	return err == -EMFILE || err == -ENFILE || err == -ENOMEM;
}

/* A failed read is tried again, since it does not prove the label damaged. */
static int read_label(const struct store *store, const char *name,
		      uint64_t offset, struct label *out)
{
	int err = read_label_once(store, name, offset, out);

	return err == -EIO ? read_label_once(store, name, offset, out) : err;
}

/*
 * Gives a new identity to a store whose labels are all lost. Repair can read
 * the metadata under any UUID, and stamps what it rebuilds with this one.
 */
static int make_up_label(struct store *store)
{
	if (!store_has(store, PACKS_DIR) ||
	    !(store_has(store, DATABASE_FILE) || store_has(store, COPY_FILE)))
		return -EMEDIUMTYPE;
	store->label = (struct label){ .identity.version = FORMAT_VERSION };
	return getentropy(store->label.identity.uuid, UUID_BYTES) ? -errno : 0;
}

/*
 * Any other command may have been given a mountpoint, where `init` would harm.
 */
static const char *advice_without_store(const struct store_options *options)
{
	return !strcmp(options->purpose, "mount")
		       ? "make one with 'pleatfs init'"
		       : "give the store's own directory, or mount the store "
			 "first";
}

static int refuse_unlabelled(const struct store *store,
			     const struct store_options *options,
			     struct why *why)
{
	if (store_has(store, PACKS_DIR) && store_has(store, WAL_FILE))
		return why_set(
			why, -EMEDIUMTYPE,
			"%s has lost its metadata; put the " COPY_FILE
			" and the packs of a snapshot or a restored"
			" backup into it, and run 'pleatfs verify --repair'",
			store->path);
	return why_set(why, -EMEDIUMTYPE, "%s is not a pleatfs store; %s",
		       store->path, advice_without_store(options));
}

bool store_identity_is_newer(const struct store_identity *identity)
{
	return identity->version > FORMAT_VERSION ||
	       (identity->incompatible & ~encoding_features());
}

/* Features are only ever added, so of two labels the later one has more. */
static bool supersedes(const struct label *label, const struct label *other)
{
	if (store_identity_is_newer(&label->identity) ||
	    store_identity_is_newer(&other->identity))
		return store_identity_is_newer(&label->identity);
	if (label->identity.incompatible != other->identity.incompatible)
		return label->identity.incompatible >
		       other->identity.incompatible;
	return label->commit > other->commit;
}

static int read_slots(struct store *store)
{
	int err = -EMEDIUMTYPE;

	store->bad_slots = 0;
	for (unsigned slot = 0; slot < SLOTS; slot++) {
		struct label label = { 0 };
		int slot_err = read_label(store, SUPERBLOCK_FILE,
					  slot * SLOT_SPACING, &label);

		if (is_shortage(slot_err))
			return slot_err;
		if (slot_err) {
			store->bad_slots |= 1U << slot;
			err = err ? slot_err : 0;
		} else if (err || supersedes(&label, &store->label)) {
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

static int load_label(struct store *store, const struct store_options *options,
		      struct why *why)
{
	const struct store_identity *identity = &store->label.identity;
	int err = read_slots(store);

	if (err == -EACCES)
		return why_set(why, err,
			       "cannot read %s: permission denied; a store is"
			       " private to its owner",
			       store->path);
	if (err && store_is_unfinished(store))
		return why_set(why, -EMEDIUMTYPE,
			       "%s is not a pleatfs store yet; run the command"
			       " that was making it again",
			       store->path);

	int spare_err = err && !is_shortage(err)
				? read_label(store, COPY_FILE, 0, &store->label)
				: err;
	if (is_shortage(spare_err))
		return why_set(why, spare_err, "cannot open %s: %s",
			       store->path, strerror(-spare_err));
	if (spare_err && make_up_label(store))
		return refuse_unlabelled(store, options, why);
	if (store_identity_is_newer(identity))
		return why_set(
			why, -EPROTONOSUPPORT,
			"%s has a newer format (version %u, features"
			" %#llx) than this program reads; upgrade pleatfs",
			store->path, identity->version,
			(unsigned long long)identity->incompatible);
	if (err && !options->salvage)
		return store_needs_repair(store->path,
					  "the superblock is damaged", why);
	return 0;
}

static bool has_label(int dir_fd, const char *name, uint64_t offset,
		      struct label *out)
{
	struct stat status;

	return !fstatat(dir_fd, name, &status, 0) && S_ISREG(status.st_mode) &&
	       !read_label(&(struct store){ .dir_fd = dir_fd }, name, offset,
			   out);
}

bool store_peek(int dir_fd, struct label *out)
{
	return has_label(dir_fd, SUPERBLOCK_FILE, 0, out) ||
	       has_label(dir_fd, SUPERBLOCK_FILE, SLOT_SPACING, out) ||
	       has_label(dir_fd, COPY_FILE, 0, out);
}

bool store_is_at(int dir_fd)
{
	struct label label;

	return store_peek(dir_fd, &label);
}

/*
 * A sticky directory such as /tmp never counts as a store. Anyone could put a
 * superblock there, and so stop others from making stores below it.
 */
static bool is_enclosing(const char *path)
{
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat status;

	if (fd < 0)
		return false;

	bool found = !fstat(fd, &status) && !(status.st_mode & S_ISVTX) &&
		     store_is_at(fd);
	close(fd);
	return found;
}

size_t store_find_enclosing(const char *real_path)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s", real_path);
	while (path[0] == '/' && !is_enclosing(path))
		*strrchr(path, '/') = '\0';
	return path[0] == '/' ? strlen(path) : 0;
}

int store_refuse_network(int fd, const char *path, struct why *why)
{
	struct host_kind host;

	host_identify(fd, &host);
	if (!host.is_remote)
		return 0;
	return why_set(why, -EPERM,
		       "%s is on a network filesystem (%s), whose locks may let"
		       " in a second writer; if no other machine uses it, add"
		       " --allow-network, or -o allow_network to a mount",
		       path, host.type);
}

static int enter(struct store *store, const struct store_options *options,
		 struct why *why)
{
	/* Check before locking too, so that only a store gets a lock file. */
	int err = load_label(store, options, why);

	if (!err && options->refuse_network && !options->read_only)
		err = store_refuse_network(store->dir_fd, store->path, why);
	if (!err)
		err = lock_take(store, options->purpose, why);
	if (!err)
		err = load_label(store, options, why);
	if (err)
		return err;
	/* A writer that was killed may have left names that are not durable. */
	if (!store->read_only && io_sync(store->dir_fd))
		return why_set(why, -EIO, "cannot sync %s: input/output error",
			       store->path);
	err = store_open_packs(store);
	return err ? why_set(why, err, "cannot open %s/" PACKS_DIR ": %s",
			     store->path, strerror(-err))
		   : 0;
}

int store_open(const char *path, const struct store_options *options,
	       struct store **out, struct why *why)
{
	struct store *store = NULL;
	int err = store_open_directory(path, &store);

	if (err == -ENOENT || err == -ENOTDIR)
		return why_set(why, err, "%s is not a pleatfs store (%s); %s",
			       path, strerror(-err),
			       advice_without_store(options));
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

int store_make_writable(struct store *store,
			const struct store_options *options, struct why *why)
{
	int err =
		options->refuse_network
			? store_refuse_network(store->dir_fd, store->path, why)
			: 0;

	if (!err)
		err = lock_make_exclusive(store, options->purpose, why);
	if (err)
		return err;
	/* A writer that was killed may have left names that are not durable. */
	if (io_sync(store->dir_fd)) {
		lock_make_shared(store);
		return why_set(why, -EIO, "cannot sync %s: input/output error",
			       store->path);
	}
	store->read_only = false;
	return 0;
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
	if (store_has(store, SUPERBLOCK_FILE))
		return write_slots(store, SUPERBLOCK_FILE, SLOTS, 0);

	/* The name is what makes a directory a store, so it comes last. */
	const char *draft = store_has(store, SUPERBLOCK_FIRST_FILE)
				    ? SUPERBLOCK_FIRST_FILE
				    : SUPERBLOCK_DRAFT_FILE;
	int err = write_slots(store, draft, SLOTS, O_CREAT);
	if (!err)
		err = io_rename(store->dir_fd, draft, SUPERBLOCK_FILE);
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
