/*
 * The health record on disk. The file holds it twice. The first copy is durable
 * before the second is written, so the first sound one is always the latest.
 */
#include <assert.h>
#include <endian.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crc.h"
#include "base/format.h"
#include "base/util.h"
#include "fs/health/record.h"

#define MAGIC "PLH1"

/* Writers are brief, so one that takes longer has been stopped. */
#define LOCK_WAIT_NS (2 * SECOND_NS)

enum { COPIES = 2, COPY_BYTES = 16 * KIB, FILE_BYTES = COPIES * COPY_BYTES };

struct copy {
	char magic[4];
	uint32_t crc; /* of the record */
	struct health_record record;
};

static_assert(sizeof(struct copy) == COPY_BYTES, "the format has no padding");

/* Converts to little-endian, or back. */
static void swap_bytes(struct health_record *record)
{
	record->verify_s = (int64_t)htole64(record->verify_s);
	record->backup_s = (int64_t)htole64(record->backup_s);
	record->unlisted = htole64(record->unlisted);
	record->error_count = htole16(record->error_count);
	record->paths_bytes = htole16(record->paths_bytes);
	record->was_clean = htole16(record->was_clean);
	for (size_t i = 0; i < HEALTH_ERRORS_MAX; i++) {
		struct health_error *error = &record->errors[i];

		error->ino = htole64(error->ino);
		error->count = htole64(error->count);
		error->first_s = (int64_t)htole64(error->first_s);
		error->last_s = (int64_t)htole64(error->last_s);
		error->kind = htole16(error->kind);
		error->code = htole16(error->code);
		error->path_at = htole16(error->path_at);
		error->is_searched = htole16(error->is_searched);
	}
}

static bool keeps_its_bounds(const struct health_record *record)
{
	if (record->error_count > HEALTH_ERRORS_MAX ||
	    record->paths_bytes > HEALTH_PATHS_BYTES ||
	    record->dest[HEALTH_DEST_BYTES - 1] ||
	    record->paths[HEALTH_PATHS_BYTES - 1])
		return false;
	for (size_t i = 0; i < record->error_count; i++)
		if (record->errors[i].path_at >= MAX(record->paths_bytes, 1))
			return false;
	return true;
}

/* Returns -ENODATA for a copy that was never written. */
static int read_copy(int fd, uint64_t offset, struct health_record *out)
{
	static const struct copy blank;
	struct copy copy = blank;
	int err = io_read(fd, &copy, sizeof(copy), offset);

	if (err && err != -ENODATA)
		return err;
	if (!memcmp(&copy, &blank, sizeof(copy)))
		return -ENODATA;
	if (memcmp(copy.magic, MAGIC, sizeof(copy.magic)) != 0 ||
	    le32toh(copy.crc) != crc32c(0, &copy.record, sizeof(copy.record)))
		return -EUCLEAN;
	*out = copy.record;
	swap_bytes(out);
	out->clears = false;
	return keeps_its_bounds(out) ? 0 : -EUCLEAN;
}

static void make_empty(struct health_record *record, bool is_damaged)
{
	*record = (struct health_record){ 0 };
	if (is_damaged)
		health_note(record, HEALTH_RECORD, 0, 0, NULL);
}

/*
 * A first copy that is torn, with no second one, is a file that was being made.
 */
static void read_record(int fd, struct health_record *out)
{
	int err = 0;

	for (uint64_t at = 0; at < FILE_BYTES; at += COPY_BYTES) {
		err = read_copy(fd, at, out);
		if (!err)
			return;
	}
	make_empty(out, err != -ENODATA);
}

int health_file_read(int dir_fd, struct health_record *out)
{
	int fd = io_open(dir_fd, HEALTH_FILE, O_RDONLY);

	if (fd == -EACCES || fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM)
		return fd;
	if (fd < 0) {
		make_empty(out, fd != -ENOENT);
		return 0;
	}
	read_record(fd, out);
	close(fd);
	return 0;
}

static int lock(int fd)
{
	int64_t deadline = monotonic_ns() + LOCK_WAIT_NS;

	while (flock(fd, LOCK_EX | LOCK_NB)) {
		if (errno != EWOULDBLOCK || monotonic_ns() > deadline)
			return -errno;
		nanosleep(&(struct timespec){ .tv_nsec = 2 * MS_NS }, NULL);
	}
	return 0;
}

/*
 * btrfs needs new blocks even for an overwrite, unless the file gets this flag
 * while it is empty. Other hosts refuse the flag.
 */
static void ask_for_overwrites_in_place(int fd)
{
	int flags = 0;

	if (!ioctl(fd, FS_IOC_GETFLAGS, &flags))
		ioctl(fd, FS_IOC_SETFLAGS, &(int){ flags | FS_NOCOW_FL });
}

static int write_record(int fd, struct copy *copy, const struct io_room *room)
{
	int err = 0;

	memcpy(copy->magic, MAGIC, sizeof(copy->magic));
	copy->record.clears = false;
	swap_bytes(&copy->record);
	copy->crc = htole32(crc32c(0, &copy->record, sizeof(copy->record)));
	for (uint64_t at = 0; !err && at < FILE_BYTES; at += COPY_BYTES)
		err = io_write_with_room(fd, copy, sizeof(*copy), at, room)
			      ?: io_sync(fd);
	return err;
}

static int update(int dir_fd, int fd, const struct health_record *changes,
		  const struct io_room *room)
{
	struct copy copy;
	uint64_t size = 0;
	int err = lock(fd) ?: io_size(fd, &size);

	if (err)
		return err;
	if (!size)
		ask_for_overwrites_in_place(fd);
	read_record(fd, &copy.record);
	if (changes)
		health_merge(&copy.record, changes);
	err = write_record(fd, &copy, room);
	return err || size >= FILE_BYTES ? err : io_sync(dir_fd);
}

int health_file_update(int dir_fd, const struct health_record *changes,
		       const struct io_room *room)
{
	int fd = io_open(dir_fd, HEALTH_FILE, O_RDWR | O_CREAT);

	if (fd < 0)
		return fd;

	int err = update(dir_fd, fd, changes, room);
	close(fd);
	return err;
}

int health_file_prepare(int dir_fd, const struct io_room *room)
{
	struct stat status;

	/* A copy of the store may have made holes of the zeros. */
	if (!fstatat(dir_fd, HEALTH_FILE, &status, AT_SYMLINK_NOFOLLOW) &&
	    status.st_blocks * 512 >= FILE_BYTES)
		return 0;
	return health_file_update(dir_fd, NULL, room);
}
