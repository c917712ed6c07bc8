/*
 * The one seam that all I/O on a store passes through.
 * Each call returns 0 or a negative errno, and retries what is interrupted.
 */
#ifndef BASE_IO_H
#define BASE_IO_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum io_op { IO_OPEN, IO_READ, IO_WRITE, IO_SYNC, IO_ALLOCATE, IO_REMOVE };

/*
 * Injects faults. It is called before each operation, and a negative errno is
 * returned in that operation's place. The definition here is weak and returns
 * 0; tests link in their own.
 */
int io_fault(enum io_op op, int fd);

/* Returns a descriptor. Files are created private to the directory's owner. */
int io_open(int dir_fd, const char *name, int flags);

/* -ENODATA if the file ends before `size` bytes. */
int io_read(int fd, void *bytes, size_t size, uint64_t offset);
int io_write(int fd, const void *bytes, size_t size, uint64_t offset);
int io_size(int fd, uint64_t *size_out);

/*
 * For a file or a directory. Any failure is -EIO, even one for lack of space:
 * the kernel may have dropped the bytes, so trying again would prove nothing.
 */
int io_sync(int fd);

/* Grows the file from `from_bytes` to `to_bytes` of real blocks, or fails. */
int io_allocate(int fd, uint64_t from_bytes, uint64_t to_bytes);
int io_truncate(int fd, uint64_t size);

/* A name that is already gone counts as removed. */
int io_remove(int dir_fd, const char *name);
int io_rename(int dir_fd, const char *from, const char *to);

/* Moves a file to another directory, under the same name. */
int io_move(int from_dir_fd, int to_dir_fd, const char *name);

/* Makes a private directory durably, and returns a descriptor for it. */
int io_make_dir(int dir_fd, const char *name);

/* What `du` counts for `name`; 0 if it is missing. */
uint64_t io_disk_bytes(int dir_fd, const char *name);

/* These are hints, which do not wait and cannot fail. */
void io_start_writeback(int fd, uint64_t offset, uint64_t size);
void io_start_read(int fd, uint64_t offset, uint64_t size);

/*
 * Waits for write-back that is under way before `end`. It makes nothing
 * durable.
 */
void io_await_writeback(int dir_fd, const char *name, uint64_t end);

static inline bool io_is_full(int err)
{
	return err == -ENOSPC || err == -EDQUOT;
}

/* Frees some disk space for a write that found none; false if it cannot. */
struct io_room {
	bool (*make)(void *arg);
	void *arg;
};

/* Whether `err` is a lack of space, and `room`, if any, has now freed some. */
static inline bool io_room_made(const struct io_room *room, int err)
{
	return io_is_full(err) && room && room->make && room->make(room->arg);
}

/*
 * Like io_write(), but asks `room`, if any, for space while the disk is full.
 */
int io_write_with_room(int fd, const void *bytes, size_t size, uint64_t offset,
		       const struct io_room *room);

#endif
