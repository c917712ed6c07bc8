#include "fs/store/lock.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"

/* The file's first byte; the holder's description follows, ended by a NUL. */
enum { STATE_WORKING = 'W', STATE_CLOSING = 'C' };

/*
 * umount(8) returns before the daemon has learnt of the unmount, so a store
 * that is locked may be about to become free. A command waits GRACE_NS for any
 * holder, and CLOSING_NS for one that has said that it is closing. `unmount`
 * waits STAYING_NS for the daemon to say so.
 */
#define GRACE_NS (3 * SECOND_NS)
#define STAYING_NS (15 * SECOND_NS)
#define CLOSING_NS (600 * SECOND_NS)

/* Commands hold a lock for a moment, to see whether anyone else does. */
#define CONVERT_NS (200 * MS_NS)

static void pause_briefly(void)
{
	nanosleep(&(struct timespec){ .tv_nsec = 2 * MS_NS }, NULL);
}

/* Opens the file anew each time, which makes NFS read it anew. */
static char read_holder(int dir_fd, struct lock_holder *out)
{
	char bytes[sizeof(*out) + 1] = "";
	int fd = openat(dir_fd, LOCK_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd >= 0 && read(fd, bytes, sizeof(*out)) < 0)
		bytes[1] = '\0';
	if (fd >= 0)
		close(fd);
	memcpy(out->text, bytes + 1, sizeof(*out));
	return bytes[0];
}

/* A failure is only logged, since the lock works without its text. */
static void write_holder(struct store *store, const char *purpose)
{
	char host[HOST_NAME_MAX + 1] = "",
				  bytes[sizeof(struct lock_holder)] = "";

	gethostname(host, sizeof(host) - 1);
	snprintf(bytes, sizeof(bytes), "%cpleatfs %s, process %d on host %s",
		 STATE_WORKING, purpose, getpid(), host);
	if (pwrite(store->lock_fd, bytes, sizeof(bytes), 0) < 0)
		log_line(LOG_WARNING, "cannot write the lock file: %m");
}

/* Returns -EWOULDBLOCK if another process holds the lock. */
static int try_lock(struct store *store)
{
	int mode = (store->read_only ? LOCK_SH : LOCK_EX) | LOCK_NB;

	/* Some network filesystems cannot lock a directory at all. */
	if (flock(store->dir_fd, mode) && errno == EWOULDBLOCK)
		return -EWOULDBLOCK;
	if (store->lock_fd < 0)
		store->lock_fd =
			io_open(store->dir_fd, LOCK_FILE,
				store->read_only ? O_RDONLY : O_RDWR | O_CREAT);
	if (store->lock_fd == -ENOENT && store->read_only)
		return 0;
	if (store->lock_fd < 0)
		return store->lock_fd;
	return flock(store->lock_fd, mode) ? -errno : 0;
}

static bool has_writer(int dir_fd)
{
	int fd = openat(dir_fd, LOCK_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	bool held = flock(fd < 0 ? dir_fd : fd, LOCK_SH | LOCK_NB) &&
		    errno == EWOULDBLOCK;

	if (fd < 0)
		flock(dir_fd, LOCK_UN);
	else
		close(fd);
	return held;
}

bool lock_is_held(int dir_fd)
{
	bool held = flock(dir_fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;

	flock(dir_fd, LOCK_UN);
	return held || has_writer(dir_fd);
}

bool lock_is_left_by(int dir_fd, const char *purpose)
{
	struct lock_holder holder, wanted;
	struct stat status;

	if (fstatat(dir_fd, LOCK_FILE, &status, AT_SYMLINK_NOFOLLOW))
		return errno == ENOENT;
	if (!S_ISREG(status.st_mode) ||
	    (status.st_size && status.st_size != sizeof(holder)))
		return false;

	int size =
		snprintf(wanted.text, sizeof(wanted), "pleatfs %s,", purpose);
	return !read_holder(dir_fd, &holder) ||
	       !strncmp(holder.text, wanted.text, size);
}

bool lock_looks_held(int dir_fd)
{
	struct lock_holder holder;

	return read_holder(dir_fd, &holder) == STATE_WORKING &&
	       !lock_is_left_by(dir_fd, LOCK_FOR_CREATING);
}

int lock_take(struct store *store, const char *purpose, struct why *why)
{
	int64_t start = monotonic_ns();
	struct lock_holder holder;
	int err;

	while ((err = try_lock(store)) == -EWOULDBLOCK) {
		bool closing =
			read_holder(store->dir_fd, &holder) == STATE_CLOSING &&
			has_writer(store->dir_fd);

		if (monotonic_ns() - start > (closing ? CLOSING_NS : GRACE_NS))
			return why_set(
				why, -EBUSY,
				"%s is already mounted or in use (%s);"
				" unmount it or let that finish",
				store->path,
				has_writer(store->dir_fd)
					? holder.text
					: "by a read-only mount or command");
		pause_briefly();
	}
	if (err)
		return why_set(why, err, "cannot lock %s: %s%s", store->path,
			       strerror(-err),
			       err == -EROFS ? "; mount it with -o ro" : "");
	if (!store->read_only)
		write_holder(store, purpose);
	return 0;
}

/* Puts a new descriptor with a shared lock in the place of `lock_fd`. */
static int reopen_shared(struct store *store, int flags)
{
	int fd = io_open(store->dir_fd, LOCK_FILE, flags);

	if (fd < 0)
		return fd;
	if (flock(fd, LOCK_SH | LOCK_NB)) {
		int err = -errno;

		close(fd);
		return err;
	}
	if (store->lock_fd >= 0)
		close(store->lock_fd);
	store->lock_fd = fd;
	return 0;
}

/*
 * A conversion that fails loses the shared lock too. The other of the store's
 * two locks keeps writers out until it has been taken again.
 */
static int convert(int fd)
{
	int64_t start = monotonic_ns();

	while (flock(fd, LOCK_EX | LOCK_NB)) {
		int err = -errno;

		TEMP_FAILURE_RETRY(flock(fd, LOCK_SH));
		if (err != -EWOULDBLOCK || monotonic_ns() - start > CONVERT_NS)
			return err;
		pause_briefly();
	}
	return 0;
}

int lock_make_exclusive(struct store *store, const char *purpose,
			struct why *why)
{
	int err = reopen_shared(store, O_RDWR | O_CREAT);

	/* Some network filesystems cannot lock a directory at all. */
	if (!err)
		err = convert(store->dir_fd) == -EWOULDBLOCK
			      ? -EWOULDBLOCK
			      : convert(store->lock_fd);
	if (!err) {
		write_holder(store, purpose);
		return 0;
	}
	lock_make_shared(store);
	if (err == -EWOULDBLOCK)
		return why_set(why, -EBUSY,
			       "another read-only mount or command is using %s;"
			       " unmount it or let that finish",
			       store->path);
	return why_set(why, err, "cannot write to %s: %s", store->path,
		       strerror(-err));
}

void lock_make_shared(struct store *store)
{
	flock(store->lock_fd, LOCK_SH | LOCK_NB);
	flock(store->dir_fd, LOCK_SH | LOCK_NB);
	/*
	 * A file that is open for writing keeps the host from going read-only.
	 */
	reopen_shared(store, O_RDONLY);
}

void lock_announce_closing(struct store *store)
{
	if (!store->read_only &&
	    pwrite(store->lock_fd, &(char){ STATE_CLOSING }, 1, 0) < 0)
		log_line(LOG_WARNING, "cannot write the lock file: %m");
}

void lock_read_holder(const char *store_path, struct lock_holder *out)
{
	int dir_fd = open(store_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	read_holder(dir_fd, out);
	if (dir_fd >= 0)
		close(dir_fd);
}

bool lock_has_writer(const char *store_path)
{
	int dir_fd = open(store_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	bool held = dir_fd >= 0 && has_writer(dir_fd);

	if (dir_fd >= 0)
		close(dir_fd);
	return held;
}

bool lock_wait_for(const char *store_path, const struct lock_holder *holder)
{
	int dir_fd = open(store_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int64_t start = monotonic_ns();
	bool has_left = true;
	struct lock_holder now;

	if (dir_fd < 0)
		return true;
	while (has_left && has_writer(dir_fd)) {
		bool closing = read_holder(dir_fd, &now) == STATE_CLOSING;

		if (strcmp(now.text, holder->text) != 0)
			break;
		has_left = closing || monotonic_ns() - start < STAYING_NS;
		pause_briefly();
	}
	close(dir_fd);
	return has_left;
}

void lock_wait_for_readers(const char *store_path)
{
	int dir_fd = open(store_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int64_t start = monotonic_ns();

	if (dir_fd < 0)
		return;
	while (flock(dir_fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK &&
	       monotonic_ns() - start < GRACE_NS)
		pause_briefly();
	close(dir_fd);
}
