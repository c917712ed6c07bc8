#include "base/io.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/blocking.h"
#include "base/util.h"

enum { WRITE_TRIES = 20, WRITE_PAUSE_US = 1000 };

__attribute__((weak)) int io_fault(enum io_op op, int fd)
{
	(void)op;
	(void)fd;
	return 0;
}

static int begin(enum io_op op, int fd)
{
	blocking_before_io();
	return io_fault(op, fd);
}

static int result(long returned)
{
	return returned < 0 ? -errno : (int)returned;
}

/*
 * When root creates a file in a user's store, the file is given to that user,
 * who could not otherwise open the store again.
 */
static void give_to_owner(int dir_fd, int fd)
{
	struct stat dir;

	if (!geteuid() && !fstat(dir_fd, &dir) && dir.st_uid &&
	    fchown(fd, dir.st_uid, dir.st_gid))
		errno = 0; /* a host without owners locks nobody out */
}

int io_open(int dir_fd, const char *name, int flags)
{
	int fd = begin(IO_OPEN, dir_fd);

	/* O_NONBLOCK keeps a FIFO in an untrusted store from hanging us. */
	if (!fd)
		fd = result(TEMP_FAILURE_RETRY(openat(
			dir_fd, name,
			flags | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW, 0600)));
	if (fd >= 0 && (flags & O_CREAT))
		give_to_owner(dir_fd, fd);
	return fd;
}

int io_read(int fd, void *bytes, size_t size, uint64_t offset)
{
	int64_t start_ns = monotonic_ns();
	int err = begin(IO_READ, fd);

	for (size_t done = 0; !err && done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(pread(
			fd, (char *)bytes + done, size - done, offset + done));

		if (got <= 0)
			return got ? -errno : -ENODATA;
		done += got;
	}
	blocking_after_read(monotonic_ns() - start_ns);
	return err;
}

static int try_write(int fd, const void *bytes, size_t size, uint64_t offset)
{
	int err = begin(IO_WRITE, fd);

	for (size_t done = 0; !err && done < size;) {
		ssize_t put = TEMP_FAILURE_RETRY(
			pwrite(fd, (const char *)bytes + done, size - done,
			       offset + done));

		if (put <= 0)
			return put ? -errno : -EIO;
		done += put;
	}
	return err;
}

int io_write(int fd, const void *bytes, size_t size, uint64_t offset)
{
	/*
	 * A full btrfs may say EAGAIN to a write into preallocated blocks, and
	 * take the same write a moment later.
	 */
	for (int tries = 0; tries < WRITE_TRIES; tries++) {
		int err = try_write(fd, bytes, size, offset);

		if (err != -EAGAIN)
			return err;
		usleep(WRITE_PAUSE_US);
	}
	return -ENOSPC;
}

int io_write_with_room(int fd, const void *bytes, size_t size, uint64_t offset,
		       const struct io_room *room)
{
	int err;

	do
		err = io_write(fd, bytes, size, offset);
	while (io_room_made(room, err));
	return err;
}

int io_size(int fd, uint64_t *size_out)
{
	struct stat status;

	if (fstat(fd, &status))
		return -errno;
	*size_out = status.st_size;
	return 0;
}

int io_sync(int fd)
{
	if (begin(IO_SYNC, fd) || TEMP_FAILURE_RETRY(fdatasync(fd)))
		return -EIO;
	return 0;
}

int io_allocate(int fd, uint64_t from_bytes, uint64_t to_bytes)
{
	int err = begin(IO_ALLOCATE, fd);

	if (err)
		return err;
	do
		err = -posix_fallocate(fd, from_bytes, to_bytes - from_bytes);
	while (err == -EINTR);
	/* ext4 keeps the blocks that it found before it ran out. */
	if (err)
		io_truncate(fd, from_bytes);
	return err;
}

int io_truncate(int fd, uint64_t size)
{
	int err = begin(IO_REMOVE, fd);

	return err ? err : result(TEMP_FAILURE_RETRY(ftruncate(fd, size)));
}

int io_remove(int dir_fd, const char *name)
{
	int err = begin(IO_REMOVE, dir_fd);

	if (!err)
		err = result(unlinkat(dir_fd, name, 0));
	return err == -ENOENT ? 0 : err;
}

int io_rename(int dir_fd, const char *from, const char *to)
{
	int err = begin(IO_REMOVE, dir_fd);

	return err ? err : result(renameat(dir_fd, from, dir_fd, to));
}

int io_move(int from_dir_fd, int to_dir_fd, const char *name)
{
	int err = begin(IO_REMOVE, from_dir_fd);

	return err ? err : result(renameat(from_dir_fd, name, to_dir_fd, name));
}

int io_make_dir(int dir_fd, const char *name)
{
	if (mkdirat(dir_fd, name, 0700))
		return -errno;

	int fd = io_open(dir_fd, name, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fd;
	give_to_owner(dir_fd, fd);
	if (!io_sync(dir_fd))
		return fd;
	close(fd);
	return -EIO;
}

uint64_t io_disk_bytes(int dir_fd, const char *name)
{
	struct stat status;

	if (fstatat(dir_fd, name, &status, 0))
		return 0;
	return (uint64_t)status.st_blocks * S_BLKSIZE;
}

void io_start_writeback(int fd, uint64_t offset, uint64_t size)
{
	/* Without a WAIT flag this leaves any error for the next sync. */
	sync_file_range(fd, offset, size, SYNC_FILE_RANGE_WRITE);
}

void io_await_writeback(int dir_fd, const char *name, uint64_t end)
{
	/*
	 * Waiting for write-back consumes the descriptor's pending write
	 * errors, which io_sync() has to see. So this opens a descriptor of its
	 * own.
	 */
	int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return;
	sync_file_range(fd, 0, (off_t)end, SYNC_FILE_RANGE_WAIT_BEFORE);
	close(fd);
}

void io_start_read(int fd, uint64_t offset, uint64_t size)
{
	/* Linux cuts each hint to the largest request that the disk takes. */
	const uint64_t step = 256 << 10;

	for (uint64_t done = 0; done < size; done += step)
		posix_fadvise(fd, (off_t)(offset + done),
			      (off_t)(size - done < step ? size - done : step),
			      POSIX_FADV_WILLNEED);
}
