#include "fs/store/reserve.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/sharing.h"

#define STEP_BYTES (256 * KIB)
/* btrfs frees what one call allocated only when all of it is given up. */
#define PIECE_BYTES (1 * MIB)

static bool starts_with_noise(int fd)
{
	uint64_t word;

	return !io_read(fd, &word, sizeof(word), 0) && word;
}

int reserve_open(struct reserve *reserve, int dir_fd)
{
	uint64_t size = 0;
	int fd = io_open(dir_fd, RESERVE_FILE, O_RDWR | O_CREAT);
	int err = fd < 0 ? fd : io_size(fd, &size);

	/* A copy of the store may have turned the file into a hole. */
	if (!err && io_disk_bytes(dir_fd, RESERVE_FILE) < size) {
		size = 0;
		err = io_truncate(fd, 0);
	}
	*reserve =
		(struct reserve){ PTHREAD_MUTEX_INITIALIZER, fd, size,
				  size && !err && starts_with_noise(fd), NULL };
	return err;
}

int reserve_open_unnamed(struct reserve *reserve, int dir_fd,
			 struct quota *quota)
{
	static const char name[] = RESERVE_FILE ".new";
	int err = 0;

	pthread_mutex_lock(&reserve->lock);
	if (reserve->fd < 0) {
		reserve->fd = io_open(dir_fd, name, O_RDWR | O_CREAT | O_TRUNC);
		err = reserve->fd < 0 ? reserve->fd : io_remove(dir_fd, name);
		reserve->quota = quota;
		quota_count_unnamed(quota, reserve->fd);
	}
	pthread_mutex_unlock(&reserve->lock);
	return err;
}

void reserve_close(struct reserve *reserve)
{
	if (reserve->fd >= 0)
		close(reserve->fd);
}

/* No host can compress or share these bytes, so they take real space. */
static int write_noise(const struct reserve *reserve, uint64_t from,
		       uint64_t to)
{
	uint8_t *noise = malloc(to - from);
	int err = noise ? 0 : -ENOMEM;

	for (size_t done = 0; !err && done < to - from;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			getrandom(noise + done, to - from - done, 0));

		if (got < 0)
			err = -errno;
		else
			done += got;
	}
	if (!err)
		err = quota_write(reserve->quota, reserve->fd, noise, to - from,
				  from);
	if (err)
		io_truncate(reserve->fd, from);
	free(noise);
	return err;
}

/* Whether the file has just been made longer without getting the blocks. */
static bool is_hollow(int fd, uint64_t from, uint64_t to)
{
	struct stat status;

	return !fstat(fd, &status) &&
	       (uint64_t)status.st_blocks * S_BLKSIZE < from + (to - from) / 2;
}

static int extend(struct reserve *reserve, uint64_t to)
{
	uint64_t from = reserve->bytes;

	if (!reserve->is_written) {
		int err = quota_allocate(reserve->quota, reserve->fd, from, to);

		if (err || !is_hollow(reserve->fd, from, to))
			return err;
		reserve->is_written = true;
	}
	return write_noise(reserve, from, to);
}

int reserve_fill(struct reserve *reserve, uint64_t bytes)
{
	uint64_t step = PIECE_BYTES;
	int err = 0;

	/* The lock is held across I/O, so only those who need that take it. */
	if (reserve->bytes >= bytes)
		return 0;
	pthread_mutex_lock(&reserve->lock);
	while (!err && reserve->bytes < bytes) {
		step = MIN(step, bytes - reserve->bytes);
		err = extend(reserve, reserve->bytes + step);
		if (!err) {
			reserve->bytes += step;
		} else if (io_is_full(err) && step > STEP_BYTES) {
			step = roundup(step / 2, STEP_BYTES);
			err = 0;
		}
	}
	pthread_mutex_unlock(&reserve->lock);
	return err;
}

int reserve_make(int dir_fd)
{
	struct reserve reserve;
	int err = reserve_open(&reserve, dir_fd);

	if (!err)
		err = reserve_fill(&reserve, RESERVE_BYTES);
	reserve_close(&reserve);
	return err;
}

static int shrink(struct reserve *reserve, uint64_t bytes)
{
	int err = io_truncate(reserve->fd, bytes);

	if (!err)
		reserve->bytes = bytes;
	return err;
}

int reserve_trim(struct reserve *reserve, uint64_t bytes)
{
	pthread_mutex_lock(&reserve->lock);
	int err = reserve->bytes > bytes ? shrink(reserve, bytes) : 0;
	pthread_mutex_unlock(&reserve->lock);
	return err;
}

int reserve_drop_if_shared(struct reserve *reserve, int dir_fd)
{
	struct stat status;

	/* Truncating frees the blocks of a file that has other names too. */
	if (fstat(reserve->fd, &status) || status.st_nlink != 1 ||
	    !sharing_bytes(dir_fd, RESERVE_FILE))
		return 0;
	return reserve_trim(reserve, 0);
}

bool reserve_release(struct reserve *reserve, uint64_t floor_bytes)
{
	pthread_mutex_lock(&reserve->lock);
	uint64_t bytes = reserve->bytes;
	bool released = bytes > floor_bytes &&
			!shrink(reserve, bytes - MIN(bytes - floor_bytes,
						     (uint64_t)STEP_BYTES));
	pthread_mutex_unlock(&reserve->lock);
	return released;
}
