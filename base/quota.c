#include "base/quota.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/blocking.h"
#include "base/format.h"
#include "base/io.h"
#include "base/util.h"

enum {
	/* A host's map of a file's blocks is smaller than this share of it. */
	MAP_SHARE = 512,
	/* Network filesystems give their transfer size as the block size. */
	BLOCK_BYTES_MAX = 128 * KIB,
	DEPTH_MAX = 8,
};

struct quota {
	int dir_fd;
	uint64_t block_bytes;
	bool host_speculates; /* see quota_write() */
	atomic_int unnamed_fd;

	/*
	 * Without a limit nothing is counted, and the lock is shared. That only
	 * keeps a limit from being set while a change is under way.
	 */
	pthread_rwlock_t lock;
	uint64_t limit_bytes;
	bool are_packs_counted;
	uint64_t pack_bytes;
	uint64_t other_bytes; /* too high, if a file has shrunk */
};

struct quota *quota_new(int dir_fd)
{
	struct quota *quota = malloc(sizeof(*quota));
	struct statfs host = { 0 };

	fstatfs(dir_fd, &host);
	if (quota)
		*quota = (struct quota){
			.dir_fd = dir_fd,
			.block_bytes = MIN(MAX(host.f_frsize, PAGE_BYTES),
					   BLOCK_BYTES_MAX),
			.host_speculates = host.f_type == XFS_SUPER_MAGIC,
			.unnamed_fd = -1,
			.lock = PTHREAD_RWLOCK_INITIALIZER,
			.limit_bytes = QUOTA_NONE,
		};
	return quota;
}

void quota_free(struct quota *quota)
{
	free(quota);
}

void quota_set_limit(struct quota *quota, uint64_t bytes)
{
	pthread_rwlock_wrlock(&quota->lock);
	quota->limit_bytes = bytes;
	quota->are_packs_counted &= bytes != QUOTA_NONE;
	pthread_rwlock_unlock(&quota->lock);
}

void quota_count_unnamed(struct quota *quota, int fd)
{
	quota->unnamed_fd = fd;
}

/* Takes the lock, and returns whether there is a limit. */
static bool enter(struct quota *quota)
{
	if (!quota)
		return false;
	pthread_rwlock_rdlock(&quota->lock);
	if (quota->limit_bytes == QUOTA_NONE)
		return false;
	pthread_rwlock_unlock(&quota->lock);
	blocking_before_wait();
	pthread_rwlock_wrlock(&quota->lock);
	return quota->limit_bytes != QUOTA_NONE;
}

static int leave(struct quota *quota, int result)
{
	if (quota)
		pthread_rwlock_unlock(&quota->lock);
	return result;
}

/*
 * What a file of this size may take. A host can change st_blocks at any time,
 * so a sum that is kept up to date must go by sizes.
 */
static uint64_t cost_bytes(const struct quota *quota, uint64_t size)
{
	return size ? roundup(size + size / MAP_SHARE + PAGE_BYTES,
			      quota->block_bytes)
		    : 0;
}

static uint64_t taken_bytes(const struct quota *quota,
			    const struct stat *status)
{
	return MAX(cost_bytes(quota, status->st_size),
		   (uint64_t)status->st_blocks * S_BLKSIZE);
}

struct sum {
	const struct quota *quota;
	bool is_of_packs;
	uint64_t bytes;
};

/* Adds what is in a directory, and below it except for the packs. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int add_directory(struct sum *sum, int parent_fd, const char *name,
			 unsigned depth)
{
	int fd = openat(parent_fd, name,
			O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	int err = dir ? 0 : -errno;
	struct stat status;

	if (!dir) {
		if (fd >= 0)
			close(fd);
		return err == -ENOENT || err == -EACCES ? 0 : err;
	}
	for (const struct dirent *entry; !err && (entry = readdir(dir));) {
		name = entry->d_name;
		if (!strcmp(name, "..") || (depth && !strcmp(name, ".")) ||
		    fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW))
			continue;
		sum->bytes += sum->is_of_packs
				      ? cost_bytes(sum->quota, status.st_size)
				      : taken_bytes(sum->quota, &status);
		if (S_ISDIR(status.st_mode) && depth < DEPTH_MAX &&
		    strcmp(name, ".") != 0 &&
		    (depth || strcmp(name, PACKS_DIR) != 0))
			err = add_directory(sum, fd, name, depth + 1);
	}
	closedir(dir);
	return err;
}

static int measure(struct quota *quota)
{
	struct sum packs = { quota, true, 0 };
	struct sum others = { quota, false, QUOTA_SLACK_BYTES };
	struct stat status;
	int err = add_directory(&others, quota->dir_fd, ".", 0);

	if (!err && !quota->are_packs_counted)
		err = add_directory(&packs, quota->dir_fd, PACKS_DIR, 1);
	if (err)
		return err;
	if (quota->unnamed_fd >= 0 && !fstat(quota->unnamed_fd, &status))
		others.bytes += taken_bytes(quota, &status);
	quota->other_bytes = others.bytes;
	if (!quota->are_packs_counted)
		quota->pack_bytes = packs.bytes;
	quota->are_packs_counted = true;
	return 0;
}

static uint64_t room_bytes(const struct quota *quota)
{
	uint64_t used = quota->pack_bytes + quota->other_bytes;

	return quota->are_packs_counted
		       ? quota->limit_bytes - MIN(quota->limit_bytes, used)
		       : 0;
}

int quota_measure(struct quota *quota, uint64_t *bytes_out)
{
	int err = enter(quota) ? measure(quota) : 0;

	*bytes_out = quota->pack_bytes + quota->other_bytes;
	return leave(quota, err);
}

uint64_t quota_room(struct quota *quota)
{
	uint64_t bytes = INT64_MAX;

	/* If measuring fails, the last figure is still an upper bound. */
	if (enter(quota)) {
		measure(quota);
		bytes = room_bytes(quota);
	}
	leave(quota, 0);
	return bytes;
}

/* Finds room for a file to reach `end`, and says how much that takes. */
static int find_room(struct quota *quota, int fd, uint64_t end,
		     uint64_t *bytes_out)
{
	uint64_t size = 0;
	int err = io_size(fd, &size);

	*bytes_out = 0;
	if (err || end <= size)
		return err;

	uint64_t bytes = cost_bytes(quota, end) - cost_bytes(quota, size);
	if (bytes > room_bytes(quota))
		err = measure(quota);
	if (!err && bytes > room_bytes(quota))
		err = -ENOSPC;
	if (!err)
		*bytes_out = bytes;
	return err;
}

/* The space stays counted if the call then fails, until the next measure. */
static int charge(struct quota *quota, int fd, uint64_t end)
{
	uint64_t bytes;
	int err = find_room(quota, fd, end, &bytes);

	quota->other_bytes += bytes;
	return err;
}

int quota_write(struct quota *quota, int fd, const void *bytes, size_t size,
		uint64_t offset)
{
	bool has_limit = enter(quota);
	int err = has_limit ? charge(quota, fd, offset + size) : 0;

	/*
	 * XFS gives a file that is appended to up to twice its size in blocks,
	 * unless the blocks that are written are there already.
	 */
	if (has_limit && !err && quota->host_speculates)
		fallocate(fd, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
	return leave(quota, err ?: io_write(fd, bytes, size, offset));
}

int quota_allocate(struct quota *quota, int fd, uint64_t from_bytes,
		   uint64_t to_bytes)
{
	int err = enter(quota) ? charge(quota, fd, to_bytes) : 0;

	return leave(quota, err ?: io_allocate(fd, from_bytes, to_bytes));
}

/* With an empty name, `fd` is the pack. 0 if it is missing. */
static uint64_t pack_cost_bytes(const struct quota *quota, int fd,
				const char *name)
{
	struct stat status;

	return fstatat(fd, name, &status, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)
		       ? 0
		       : cost_bytes(quota, status.st_size);
}

/* A pack's part in the sum, before a change to it. */
struct pack_change {
	int fd;
	const char *name;
	bool is_counted;
	uint64_t old_bytes;
};

static struct pack_change begin_change(struct quota *quota, int fd,
				       const char *name)
{
	bool is_counted = enter(quota);

	return (struct pack_change){ fd, name, is_counted,
				     is_counted
					     ? pack_cost_bytes(quota, fd, name)
					     : 0 };
}

static int end_change(struct quota *quota, const struct pack_change *change,
		      int result)
{
	if (change->is_counted) {
		quota->pack_bytes +=
			pack_cost_bytes(quota, change->fd, change->name);
		quota->pack_bytes -= MIN(quota->pack_bytes, change->old_bytes);
	}
	return leave(quota, result);
}

int quota_allocate_pack(struct quota *quota, int fd, uint64_t from_bytes,
			uint64_t to_bytes)
{
	struct pack_change change = begin_change(quota, fd, "");
	uint64_t bytes;
	int err =
		change.is_counted ? find_room(quota, fd, to_bytes, &bytes) : 0;

	return end_change(quota, &change,
			  err ?: io_allocate(fd, from_bytes, to_bytes));
}

int quota_truncate_pack(struct quota *quota, int fd, uint64_t size)
{
	struct pack_change change = begin_change(quota, fd, "");

	return end_change(quota, &change, io_truncate(fd, size));
}

int quota_remove_pack(struct quota *quota, int packs_fd, const char *name)
{
	struct pack_change change = begin_change(quota, packs_fd, name);

	return end_change(quota, &change, io_remove(packs_fd, name));
}
